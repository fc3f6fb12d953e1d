// Serves /metrics and /healthz over HTTP.
#pragma once

#include <functional>
#include <memory>
#include <string>

struct mg_connection;
struct mg_context;

namespace fw {

class Web {
 public:
  // The functions are called on threads of its own. Throws no_connection if it cannot have the address.
  Web(const std::string& address, std::function<std::string()> metrics, std::function<bool()> healthy);

 private:
  int answer(mg_connection* connection) const;

  const std::function<std::string()> metrics_;
  const std::function<bool()> healthy_;
  std::unique_ptr<mg_context, void (*)(mg_context*)> server_;
};

}  // namespace fw
