#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace kjudge {

// To standard error. Only log.cc includes spdlog, which is slow to compile.
void LogInfo(const std::string& message);
void LogWarning(const std::string& message);
void LogError(const std::string& message);

// As LogInfo. A JSON line also has the fields, which repeat the message for programs.
using LogFields = std::vector<std::pair<std::string, std::string>>;
void LogEvent(const std::string& message, const LogFields& fields);

// From now on each line is a JSON object. Call it before any thread starts.
void UseJsonLogs();
// Why the daemon stops, in the form of a command's error unless the log is JSON.
void LogFatal(const std::string& message);

// For warnings that a stranger can cause at will: a few a second are kept. Thread-safe.
class LogLimiter {
 public:
  void Warn(const std::string& message);

 private:
  std::mutex mutex_;
  std::chrono::steady_clock::time_point window_end_;
  int logged_ = 0;
  int64_t left_out_ = 0;
};

}  // namespace kjudge
