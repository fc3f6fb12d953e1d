// framewire inspect.
#pragma once

#include "client/output/problem_log.h"
#include "client/output/survey.h"

namespace fw {

struct InspectOptions {
  std::vector<std::string> sources;
  ScanOptions scan;
  bool deep = false;
  std::string report_file;
};

struct Inspection : ProblemLog {
  using ProblemLog::ProblemLog;

  int exit_status() const;
  std::string text() const;
  std::string json() const;
  std::vector<Problem> folded_problems() const;

  SourceTree tree;
  Survey clips;
  size_t barely_checked = 0;  // Frames that are only known not to be empty.
};

void inspect(const InspectOptions& options, Console& console, Inspection& inspection,
             const std::stop_token& stop);

}  // namespace fw
