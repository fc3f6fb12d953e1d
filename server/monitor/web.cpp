#include "server/monitor/web.h"

#include <civetweb.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "base/error.h"

namespace fw {
namespace {

int reply(mg_connection* connection, int status, const std::string& body) {
  const std::string text = fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {}\r\n"
      "Connection: close\r\n\r\n{}",
      status, mg_get_response_code_text(connection, status), body.size(), body);
  mg_write(connection, text.data(), text.size());
  return status;
}

}  // namespace

struct Web::Pages {
  std::pair<int, std::string> at(std::string_view path) {
    const std::shared_lock lock(mutex);
    try {
      if (closed || (path == "/healthz" && !healthy())) return {503, "stopping\n"};
      if (path == "/healthz") return {200, "ok\n"};
      if (path == "/metrics") return {200, metrics()};
      return {404, "There are /metrics and /healthz.\n"};
    } catch (const std::exception& exception) {
      return {500, exception.what()};
    }
  }

  std::function<std::string()> metrics;
  std::function<bool()> healthy;
  std::shared_mutex mutex;
  std::atomic<bool> closed = false;
};

Web::Web(const std::string& address, std::function<std::string()> metrics, std::function<bool()> healthy) {
  auto pages = std::make_unique<Pages>();
  pages->metrics = std::move(metrics);
  pages->healthy = std::move(healthy);
  mg_callbacks callbacks{};
  callbacks.begin_request = [](mg_connection* connection) {
    const mg_request_info& request = *mg_get_request_info(connection);
    const auto [status, body] =
        static_cast<Pages*>(request.user_data)->at(request.local_uri != nullptr ? request.local_uri : "");
    return reply(connection, status, body);
  };
  auto options = std::to_array<const char*>(
      {"listening_ports", address.c_str(), "num_threads", "4", "request_timeout_ms", "5000", nullptr});
  if (mg_start(&callbacks, pages.get(), options.data()) == nullptr) {
    fail(Kind::no_connection,
         "cannot serve metrics on '{}'; set 'metrics' to a free ADDRESS:PORT, or to \"off\"", address);
  }
  pages_ = pages.release();
}

Web::~Web() {
  pages_->closed = true;
  const std::lock_guard await_answers(pages_->mutex);
}

}  // namespace fw
