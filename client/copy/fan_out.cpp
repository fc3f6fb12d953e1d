#include "client/copy/fan_out.h"

#include <sys/resource.h>

#include "base/text.h"

namespace fw {
namespace {

std::vector<JobOptions> options_for_each(const JobOptions& options, SharedReads& reads) {
  if (!options.also_keys.empty() && options.also_keys.size() != options.also.size()) {
    fail(Kind::usage,
         "give one --also-key for each --also, in the same order, or none to use one key for all");
  }
  std::vector<JobOptions> each{options};
  each[0].scan.shared_reads = &reads;
  for (size_t index = 0; index < options.also.size(); ++index) {
    JobOptions& next = each.emplace_back(JobOptions(each[0]));
    next.destination = options.also[index];
    if (!options.also_keys.empty()) next.key_file = options.also_keys[index];
    next.report_file.clear();
  }
  // A slip in one address is bad usage, and must not start the others.
  require_local_sources(options);
  for (const JobOptions& one : each) Remote::parse_folder(one.destination);
  return each;
}

}  // namespace

void fan_out(const JobOptions& options, Console& console, FanOutSummary& summary,
             const std::stop_token& stop) {
  // Shared reads lie on the heap, and frames stay out of core files.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  SharedReads reads(options.also.size() + 1);
  const std::vector<JobOptions> each = options_for_each(options, reads);
  // Each job watches a sequence that is still being written for itself.
  const std::optional<SourceTree> tree =
      options.follow.enabled ? std::nullopt : std::optional(scan_sources(each[0], stop));
  Convoy convoy(each.size());
  std::vector<std::jthread> jobs;
  for (size_t place = 0; place < each.size(); ++place) {
    FanOutSummary::Branch& branch = summary.branches.emplace_back(console, each[place].destination);
    jobs.emplace_back([&, place] {
      try {
        const Company company{tree ? &*tree : nullptr, tree ? &convoy : nullptr, place};
        send(each[place], branch.console, branch.summary, stop, company);
      } catch (const std::exception& exception) {
        branch.summary.end_with(as_error(exception));
      }
      convoy.leave(place);
      reads.leave();
    });
  }
}

int FanOutSummary::exit_status() const {
  if (was_ended()) return ProblemLog::exit_status();
  std::set<int> statuses;
  for (const Branch& branch : branches) statuses.insert(branch.summary.exit_status());
  const int highest = *statuses.rbegin();
  return statuses.size() == 1 || highest == fw::exit_status(Kind::interrupted) ? highest : 1;
}

std::string FanOutSummary::text() const {
  std::string text;
  size_t whole = 0;
  for (const Branch& branch : branches) {
    const std::string own = branch.summary.text();
    text += fmt::format("{}\n{}\n", printable(branch.destination), own.empty() ? "Nothing was sent.\n" : own);
    whole += branch.summary.errors().empty() ? 1 : 0;
  }
  if (whole == branches.size()) return text;
  return text +
         fmt::format("NOT COMPLETE at {} of {} destinations.\n", branches.size() - whole, branches.size());
}

}  // namespace fw
