#pragma once

#include <string>

namespace kjudge {

// To standard error. Only log.cc includes spdlog, which is slow to compile.
void LogInfo(const std::string& message);
void LogWarning(const std::string& message);
void LogError(const std::string& message);

}  // namespace kjudge
