#include "server/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

namespace kjudge {
namespace {

spdlog::logger& Logger() {
  // Never destroyed, so that threads still running at exit may use it.
  static auto* const kLogger = [] {
    auto* logger = new spdlog::logger("kjudged", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    logger->set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
    return logger;
  }();
  return *kLogger;
}

}  // namespace

void LogInfo(const std::string& message) {
  Logger().log(spdlog::level::info, spdlog::string_view_t(message));
}
void LogWarning(const std::string& message) {
  Logger().log(spdlog::level::warn, spdlog::string_view_t(message));
}
void LogError(const std::string& message) {
  Logger().log(spdlog::level::err, spdlog::string_view_t(message));
}

}  // namespace kjudge
