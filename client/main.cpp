// framewire: runs the command that was typed, and prints what it came to.
#include <unistd.h>

#include <csignal>

#include "base/signals.h"
#include "base/text.h"
#include "client/command_line.h"
#include "client/copy/fan_out.h"
#include "client/copy/get.h"
#include "client/verify.h"
#include "media/names/file_list.h"

namespace fw {
namespace {

// Prints the result however `work` ends, and returns the exit status.
template <typename Result>
int report(const CommandLine& line, const std::function<void(Console&, Result&)>& work) {
  Console console(line.quiet);
  Result result(console);
  try {
    work(console, result);
  } catch (const std::exception& exception) {
    result.end_with(as_error(exception));
  }
  const std::string text = line.json ? result.json() : line.quiet ? "" : result.text();
  // A reader such as head may leave early. A list that a full disk has cut short must not pass for whole.
  if ((std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0) || errno == EPIPE)
    return result.exit_status();
  console.alarm(system_error(Kind::write_failed, "cannot write the result to standard output").what());
  return std::max(result.exit_status(), 1);
}

template <typename Options>
Options with_listed(Options options, const CommandLine& line) {
  if (!line.source_list.empty())
    std::ranges::move(media::read_file_list(line.source_list), std::back_inserter(options.sources));
  if (options.sources.empty()) fail(Kind::usage, "no SOURCE was given; name a file, a folder or a pattern");
  return options;
}

int run(const CommandLine& line, const std::stop_token& stop) {
  switch (line.command) {
    case Command::send:
      if (!line.job.also.empty()) {
        return report<FanOutSummary>(line, [&](auto& console, auto& result) {
          fan_out(with_listed(line.job, line), console, result, stop);
        });
      }
      return report<Summary>(line, [&](auto& console, auto& result) {
        send(with_listed(line.job, line), console, result, stop);
      });
    case Command::get:
      return report<Summary>(line, [&](auto& console, auto& result) {
        get(with_listed(line.job, line), console, result, stop);
      });
    case Command::ls:
      return report<Listing>(line, [&](auto&, auto& result) { list_files(line.browse, result, stop); });
    case Command::jobs:
      return report<JobList>(line, [&](auto&, auto& result) { list_jobs(line.browse, result, stop); });
    case Command::inspect:
      return report<Inspection>(line, [&](auto& console, auto& result) {
        inspect(with_listed(line.inspect, line), console, result, stop);
      });
    case Command::verify:
      return report<VerifySummary>(
          line, [&](auto& console, auto& result) { verify(line.verify_target, console, result, stop); });
    case Command::probe:
      return report<ProbeSummary>(
          line, [&](auto& console, auto& result) { probe(line.probe, console, result, stop); });
    case Command::doctor:
      return report<Diagnosis>(line, [&](auto&, auto& result) { diagnose(line.doctor, result, stop); });
  }
  fail(Kind::internal, "no such command");
}

int run(int count, char** arguments) {
  std::stop_source stop;
  const SignalWatcher signals({SIGINT, SIGTERM}, [&](int /*signal*/) {
    // A second signal is for when a disk hangs and the first cannot finish.
    if (!stop.request_stop()) _exit(exit_status(Kind::interrupted));
  });
  std::optional<CommandLine> line;
  try {
    line = CommandLine::parse(count, arguments);
  } catch (const Error& error) {
    const bool json =
        std::find(arguments, arguments + count, std::string_view("--json")) != arguments + count;
    return report<Summary>({.json = json}, [&](auto&, auto&) { throw Error(error); });
  }
  return line ? run(*line, stop.get_token()) : 0;
}

}  // namespace
}  // namespace fw

int main(int count, char** arguments) {
  try {
    return fw::run(count, arguments);
  } catch (const std::exception& exception) {
    std::fprintf(stderr, "framewire: %s\n", fw::printable(exception.what()).c_str());
    return 1;
  }
}
