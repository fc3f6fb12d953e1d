#include "server/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "base/text.h"

namespace fw {
namespace {

// A value cannot end its field or its line, so no client can forge either.
std::string field(std::string_view name, std::string_view bytes) {
  std::string value;
  for (const char letter : printable(bytes)) value.append(letter == '"' ? "\\" : "").push_back(letter);
  const bool plain = value.find_first_of(" =\\") == std::string::npos;
  return plain ? fmt::format("{}={}", name, value) : fmt::format("{}=\"{}\"", name, value);
}

void log(spdlog::level::level_enum level, const std::string& text, const LogFields& fields) {
  static const auto logger = [] {
    auto made = spdlog::stderr_logger_mt("framewired");
    made->set_pattern("time=%Y-%m-%dT%H:%M:%S.%e%z level=%l %v");
    return made;
  }();
  std::string line = field("msg", text);
  for (const auto& [name, value] : fields) {
    if (!value.empty()) line += ' ' + field(name, value);
  }
  logger->log(level, line);
}

}  // namespace

void silence_log() {
  spdlog::set_level(spdlog::level::off);
}

void log_info(const std::string& text, const LogFields& fields) {
  log(spdlog::level::info, text, fields);
}

void log_warning(const std::string& text, const LogFields& fields) {
  log(spdlog::level::warn, text, fields);
}

}  // namespace fw
