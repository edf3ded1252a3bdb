#include "server/base/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "kernels/base/terminal.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

struct Log {
  spdlog::logger logger{"kjudged", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  bool json = false;
};

Log& TheLog() {
  // Never destroyed, so that threads still running at exit may use it.
  static auto* const kLog = [] {
    auto* log = new Log;
    log->logger.set_pattern("%Y-%m-%d %H:%M:%S.%e %l: %v");
    return log;
  }();
  return *kLog;
}

std::string JsonString(const std::string& text) {
  return PrintableJson(
      nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

void WriteLog(spdlog::level::level_enum level, const std::string& message,
              const LogFields& fields = {}) {
  Log& log = TheLog();
  std::string text = log.json ? JsonString(message) : Printable(message);
  for (const auto& [name, value] : fields) {
    if (log.json) absl::StrAppend(&text, ",", JsonString(name), ":", JsonString(value));
  }
  log.logger.log(level, spdlog::string_view_t(text));
}

}  // namespace

void LogInfo(const std::string& message) { WriteLog(spdlog::level::info, message); }
void LogWarning(const std::string& message) { WriteLog(spdlog::level::warn, message); }
void LogError(const std::string& message) { WriteLog(spdlog::level::err, message); }

void LogEvent(const std::string& message, const LogFields& fields) {
  WriteLog(spdlog::level::info, message, fields);
}

void UseJsonLogs() {
  TheLog().json = true;
  TheLog().logger.set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})",
                              spdlog::pattern_time_type::utc);
}

void LogFatal(const std::string& message) {
  if (TheLog().json) {
    LogError(message);
  } else {
    std::cerr << "kjudged: " << PrintableLines(message) << "\n";
  }
}

void LogLimiter::Warn(const std::string& message) {
  constexpr int kPerSecond = 10;
  const std::lock_guard lock(mutex_);
  if (const auto now = std::chrono::steady_clock::now(); now >= window_end_) {
    window_end_ = now + std::chrono::seconds(1);
    logged_ = 0;
  }
  if (logged_ == kPerSecond) {
    ++left_out_;
    return;
  }
  ++logged_;
  const int64_t missed = std::exchange(left_out_, 0);
  LogWarning(missed == 0 ? message : absl::StrCat(message, " (after ", missed, " left out)"));
}

}  // namespace kjudge
