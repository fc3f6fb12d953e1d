// What the service tells Prometheus. Labels hold only names from the configuration and fixed words.
#pragma once

#include <memory>
#include <string>

#include "base/error.h"
#include "transfer/incoming.h"
#include "transport/link.h"

namespace fw {

class Metrics {
 public:
  // Serves /metrics on `address`, unless that is "off".
  explicit Metrics(const std::string& address);
  ~Metrics();

  // The job counts as active for as long as the observer lives.
  std::unique_ptr<ReceiveObserver> observe(const std::string& volume, const std::string& key,
                                           Transport transport);

  void count_error(Kind kind);

 private:
  struct Families;
  class Job;
  std::unique_ptr<Families> families_;
};

}  // namespace fw
