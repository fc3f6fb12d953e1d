#include "client/output/problem_log.h"

namespace fw {

std::string line_for(const Problem& problem) {
  return problem.file.empty() ? problem.message : fmt::format("{}: {}", problem.file, problem.message);
}

void ProblemLog::warn(const Problem& problem) {
  if (!warned_.insert(line_for(problem)).second) return;
  warnings_.push_back(problem);
  console_.alarm("warning: " + line_for(problem));
}

void ProblemLog::error(const Problem& problem) {
  errors_.push_back(problem);
  console_.alarm(line_for(problem));
}

void ProblemLog::end_with(const Error& cause) {
  ended_by_ = cause.kind();
  error(problem_with("", cause));
}

int ProblemLog::exit_status() const {
  return ended_by_ ? fw::exit_status(*ended_by_) : errors_.empty() && (!strict || warnings_.empty()) ? 0 : 1;
}

}  // namespace fw
