// framewire verify.
#pragma once

#include "client/output/problem_log.h"
#include "media/mhl/verify.h"

namespace fw {

struct VerifySummary : ProblemLog {
  using ProblemLog::ProblemLog;

  std::string text() const;
  std::string json() const;
  std::vector<std::string> files_that_are(std::string_view kind) const;

  mhl::Verification found;  // Its problems are among the errors too.
  uint64_t bytes_read = 0;
};

void verify(const std::string& target, Console& console, VerifySummary& summary, const std::stop_token& stop);

}  // namespace fw
