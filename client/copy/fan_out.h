// framewire send --also: one job for each destination, side by side, on one scan and one read of the source.
#pragma once

#include "client/copy/send.h"

namespace fw {

// Its own problems are those that came before any job began.
class FanOutSummary : public ProblemLog {
 public:
  using ProblemLog::ProblemLog;

  struct Branch {
    Branch(const Console& parent, const std::string& address)
        : destination(address), console(parent, address) {}

    const std::string destination;
    Console console;
    Summary summary{console};
  };

  // The status that all the jobs share, or else 1: some of it has landed, and not all.
  int exit_status() const;
  std::string text() const;
  std::string json() const;

  std::deque<Branch> branches;
};

void fan_out(const JobOptions& options, Console& console, FanOutSummary& summary,
             const std::stop_token& stop);

}  // namespace fw
