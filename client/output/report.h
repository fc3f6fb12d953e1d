// --report: one self-contained HTML page to hand to a client.
#pragma once

#include "client/output/survey.h"
#include "transfer/source/examiner.h"

namespace fw {

// What the command has to say. The page adds the sequences and the other files.
struct ReportPage {
  enum class Mood : uint8_t { good, warned, bad };
  using Rows = std::vector<std::pair<std::string, std::string>>;

  std::string title;
  std::string subject;
  std::string verdict;
  Mood mood = Mood::good;
  bool is_transfer = false;
  size_t barely_checked = 0;  // Frames that are only known not to be empty.
  Rows figures;
  Rows manifests;
  std::vector<Problem> problems;
};

// So that a mistyped folder is found before the job and not after it. An empty path asks for no report.
void require_writable_report(const std::string& path);

void write_report(const std::string& path, const ReportPage& report, const Survey& clips,
                  const Examiner& examiner, media::ImageHelpers& helpers, const std::stop_token& stop);

}  // namespace fw
