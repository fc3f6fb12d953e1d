#include "server/monitor/web.h"

#include <civetweb.h>

#include <array>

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

Web::Web(const std::string& address, std::function<std::string()> metrics, std::function<bool()> healthy)
    : metrics_(std::move(metrics)), healthy_(std::move(healthy)), server_(nullptr, mg_stop) {
  mg_callbacks callbacks{};
  callbacks.begin_request = [](mg_connection* connection) {
    return static_cast<const Web*>(mg_get_request_info(connection)->user_data)->answer(connection);
  };
  auto options = std::to_array<const char*>(
      {"listening_ports", address.c_str(), "num_threads", "4", "request_timeout_ms", "5000", nullptr});
  server_.reset(mg_start(&callbacks, this, options.data()));
  if (!server_) {
    fail(Kind::no_connection,
         "cannot serve metrics on '{}'; set 'metrics' to a free ADDRESS:PORT, or to \"off\"", address);
  }
}

int Web::answer(mg_connection* connection) const {
  const char* path = mg_get_request_info(connection)->local_uri;
  const std::string_view page = path != nullptr ? path : "";
  try {
    if (page == "/metrics") return reply(connection, 200, metrics_());
    if (page == "/healthz")
      return healthy_() ? reply(connection, 200, "ok\n") : reply(connection, 503, "stopping\n");
    return reply(connection, 404, "There are /metrics and /healthz.\n");
  } catch (const std::exception& exception) {
    return reply(connection, 500, exception.what());
  }
}

}  // namespace fw
