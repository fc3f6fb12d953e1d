// Serves /metrics and /healthz over HTTP.
#pragma once

#include <functional>
#include <string>

namespace fw {

// The library takes up to two seconds to stop, so it never is: its threads and its port last as long as the
// process, and once this object has gone they answer only that the service is stopping.
class Web {
 public:
  // The functions are called on threads of its own. Throws no_connection if it cannot have the address.
  Web(const std::string& address, std::function<std::string()> metrics, std::function<bool()> healthy);
  Web(const Web&) = delete;
  Web& operator=(const Web&) = delete;
  ~Web();

 private:
  struct Pages;
  Pages* pages_;  // Those threads own it.
};

}  // namespace fw
