// The warnings and errors of one command, and the exit status that they come to.
#pragma once

#include <optional>
#include <set>

#include "base/error.h"
#include "client/output/console.h"

namespace fw {

// "file: message".
std::string line_for(const Problem& problem);

// Filled in by the thread that runs the command. Problems are shown as they come.
class ProblemLog {
 public:
  explicit ProblemLog(Console& console) : console_(console) {}

  void warn(const Problem& problem);  // The same warning is given once.
  void error(const Problem& problem);
  void end_with(const Error& cause);
  void forget_errors() { errors_.clear(); }  // For when everything is to be tried again.

  int exit_status() const;
  bool was_ended() const { return ended_by_.has_value(); }
  const std::vector<Problem>& warnings() const { return warnings_; }
  const std::vector<Problem>& errors() const { return errors_; }

  // So that the time taken by a report is not charged to the transfer.
  void stop_clock() { stopped_ = Clock::now(); }
  double seconds() const {
    return std::chrono::duration<double>(stopped_.value_or(Clock::now()) - started_).count();
  }

  bool strict = false;  // A warning makes the status 1.

 private:
  Console& console_;
  const Deadline started_ = Clock::now();
  std::optional<Deadline> stopped_;
  std::vector<Problem> warnings_;
  std::vector<Problem> errors_;
  std::set<std::string> warned_;
  std::optional<Kind> ended_by_;
};

}  // namespace fw
