// What a job came to, for people and for programs.
#pragma once

#include <optional>
#include <set>

#include "base/error.h"
#include "client/console.h"
#include "client/routing.h"
#include "transfer/stalls.h"

namespace fw {

// Filled in by the thread that runs the job. Problems are shown as they come.
class Summary {
 public:
  explicit Summary(Console& console) : console_(console) {}

  void warn(const Problem& problem);  // The same warning is given once.
  void error(const Problem& problem);
  void end_with(const Error& cause);

  int exit_status() const;
  std::string text() const;  // Empty if the job never began.
  std::string json() const;

  std::optional<Transport> transport;
  std::string why_tcp;
  std::vector<RailUse> rails;
  bool encrypted = true;
  bool dry_run = false;
  uint64_t sent = 0;
  uint64_t skipped = 0;
  uint64_t failed = 0;
  uint64_t total = 0;
  uint64_t bytes_sent = 0;
  uint64_t reconnections = 0;
  bool we_send = true;
  const std::shared_ptr<StallSheet> stalls = std::make_shared<StallSheet>();
  std::vector<std::string> would_send;
  uint64_t would_send_bytes = 0;

 private:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - started_).count(); }

  Console& console_;
  const Deadline started_ = Clock::now();
  std::vector<Problem> warnings_;
  std::vector<Problem> errors_;
  std::set<std::string> warned_;
  std::optional<Kind> ended_by_;
};

}  // namespace fw
