#include "client/output/send_report.h"

#include "base/text.h"
#include "client/output/report.h"

namespace fw {
namespace {

ReportPage page_for(const Summary& summary, const Error* cause) {
  ReportPage page{.title = "Transfer report", .is_transfer = !summary.dry_run, .problems = summary.errors()};
  if (cause != nullptr) page.problems.push_back(problem_with("", *cause));
  const std::string warnings = count_of(summary.warnings().size(), "warning");
  if (!page.problems.empty()) {
    page.mood = ReportPage::Mood::bad;
    page.verdict = fmt::format("Not complete: {}.", count_of(page.problems.size(), "error"));
  } else if (summary.dry_run) {
    page.mood = ReportPage::Mood::warned;
    page.verdict = "A dry run: nothing was sent.";
  } else if (!summary.warnings().empty()) {
    page.mood = ReportPage::Mood::warned;
    page.verdict = fmt::format("Every file was delivered, verified and flushed, with {}.", warnings);
  } else {
    page.verdict = "Every file was delivered, verified and flushed.";
  }
  page.problems.insert(page.problems.end(), summary.warnings().begin(), summary.warnings().end());

  const double seconds = summary.seconds();
  page.figures = {{"Sent", std::to_string(summary.sent)},
                  {"Already there", std::to_string(summary.skipped)},
                  {"Failed", std::to_string(summary.failed)},
                  {"Time", format_duration(seconds)},
                  {"Throughput", fmt::format("{}/s, {:.0f} fps",
                                             format_bytes(static_cast<double>(summary.bytes_sent) / seconds),
                                             static_cast<double>(summary.frames_sent) / seconds)},
                  {"Link", fmt::format("{}, {}", summary.transport == Transport::rdma ? "RDMA" : "TCP",
                                       summary.encrypted ? "encrypted" : "not encrypted")}};
  for (const mhl::Sealed::Generation& generation : summary.generations) {
    page.manifests.emplace_back(generation.manifest.path, generation.manifest.c4.text);
    if (!generation.root_hash) continue;
    const auto& [content, structure] = *generation.root_hash;
    page.manifests.emplace_back(
        "Root hash", fmt::format("{} {} (content), {} (structure)", name_of(content.algorithm), content.text,
                                 structure.text));
  }
  return page;
}

}  // namespace

void report_on_frames(Examiner& examiner, Summary& summary, const Error* cause,
                      const std::string& destination, const std::string& report_file,
                      const std::stop_token& stop) {
  if (cause == nullptr) examiner.check_the_rest(stop);
  for (const SurveyedClip& one : survey(examiner.tree(), examiner.facts())) {
    for (const Problem& problem : media::fold_findings(*one.clip, one.review)) summary.warn(problem);
  }
  write_transfer_report(examiner, summary, cause, "To " + destination, report_file, stop);
}

void write_transfer_report(Examiner& examiner, Summary& summary, const Error* cause,
                           const std::string& subject, const std::string& report_file,
                           const std::stop_token& stop) {
  if (report_file.empty() || stop.stop_requested() || !summary.transport) return;
  Survey clips = survey(examiner.tree(), examiner.facts());
  media::ImageHelpers helpers(stop);
  if (const auto warning = describe(clips, examiner.tree(), helpers)) summary.warn(*warning);
  ReportPage page = page_for(summary, cause);
  page.barely_checked = count_barely_checked(clips);
  page.subject = subject;
  try {
    write_report(report_file, page, clips, examiner, helpers, stop);
  } catch (const Error& error) {
    if (error.kind() == Kind::interrupted) throw;
    summary.error(problem_with("", error));
  }
}

}  // namespace fw
