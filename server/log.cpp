#include "server/log.h"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "base/text.h"

namespace fw {
namespace {

spdlog::logger& logger() {
  static const auto shared = [] {
    auto made = spdlog::stderr_logger_mt("framewired");
    made->set_pattern("%Y-%m-%dT%H:%M:%S.%e%z %l %v");
    return made;
  }();
  return *shared;
}

}  // namespace

void log_info(const std::string& text) {
  logger().info(printable(text));
}

void log_warning(const std::string& text) {
  logger().warn(printable(text));
}

}  // namespace fw
