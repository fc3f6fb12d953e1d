// framewire: the command line.
#include <CLI/CLI.hpp>
#include <csignal>

#include "base/signals.h"
#include "base/units.h"
#include "client/send.h"

namespace fw {
namespace {

struct Output {
  bool json = false;
  bool quiet = false;
};

CLI::App* add_send(CLI::App& app, SendOptions& options, Output& output) {
  CLI::App* send = app.add_subcommand("send", "Send files and folders to a service");
  send->add_option("SOURCE", options.sources,
                   "Files and folders (FOLDER/. sends its contents), then fw://HOST[:PORT]/VOLUME/FOLDER")
      ->type_name("")
      ->required();
  send->add_option("--key", options.key_file,
                   "The key (default: $FRAMEWIRE_KEY, else ~/.config/framewire/client.key)")
      ->type_name("FILE");
  const auto set_transport = [&options](const std::string& name) {
    if (name != "auto") options.transport = name == "rdma" ? Transport::rdma : Transport::tcp;
  };
  send->add_option_function<std::string>("--transport", set_transport, "auto takes RDMA where it connects")
      ->check(CLI::IsMember({"auto", "rdma", "tcp"}));
  send->add_flag("--overwrite", options.overwrite, "Replace files that differ");
  send->add_flag("--checksum", options.checksum,
                 "Read and compare every existing file, whatever the ledger says");
  send->add_flag("--read-back", options.read_back, "Read each file again from the far disk before naming it");
  send->add_flag("-n,--dry-run", options.dry_run, "List what would be sent, and change nothing");
  send->add_flag("--follow-links", options.scan.follow_links,
                 "Send what a link names when it leads outside the source");
  send->add_flag("--ignore-space", options.ignore_space, "Start even if the job seems not to fit");
  send->add_flag("--no-encrypt", options.unencrypted, "Leave the payload clear, if the service allows it");
  send->add_option("--retry-for", options.retry_seconds, "How long to keep reconnecting without progress")
      ->type_name("SECONDS")
      ->check(CLI::Range(0, 1'000'000))
      ->capture_default_str();
  send->add_option("--lanes", options.lanes, "Parallel connections (default: one a core, up to 8)")
      ->check(CLI::Range(1U, kMostLanes));
  const auto set_rate = [&options](const std::string& text) {
    try {
      options.bytes_a_second = parse_rate(text);
    } catch (const Error& error) {
      throw CLI::ValidationError("--limit-rate", error.what());
    }
  };
  send->add_option_function<std::string>("--limit-rate", set_rate,
                                         "At most this many bytes a second, such as 200M")
      ->type_name("RATE");
  send->add_flag("--json", output.json, "Print the result as one JSON object");
  send->add_flag("-q,--quiet", output.quiet, "Print only warnings and errors");
  send->callback([&options] {
    if (options.sources.size() < 2)
      throw CLI::ValidationError("send takes a SOURCE and then fw://HOST/VOLUME/FOLDER");
    options.destination = options.sources.back();
    options.sources.pop_back();
  });
  return send;
}

int report(const Output& output, const std::function<void(Console&, Summary&)>& command) {
  Console console(output.quiet);
  Summary summary(console);
  try {
    command(console, summary);
  } catch (const std::exception& exception) {
    summary.end_with(as_error(exception));
  }
  if (output.json || !output.quiet)
    std::fputs((output.json ? summary.json() : summary.text()).c_str(), stdout);
  return summary.exit_status();
}

int run(int count, char** arguments) {
  std::stop_source stop;
  const SignalWatcher signals({SIGINT, SIGTERM}, [&](int /*signal*/) {
    // A second signal is for when a disk hangs and the first cannot finish.
    if (!stop.request_stop()) _exit(exit_status(Kind::interrupted));
  });

  CLI::App app(
      "Moves film frame sequences over RDMA or TCP. Exit status 0 means that every file is on the far disk, "
      "verified and flushed.",
      "framewire");
  app.set_version_flag("--version", "framewire " FRAMEWIRE_VERSION);
  app.require_subcommand(1);
  Output output;
  SendOptions send_options;
  add_send(app, send_options, output);
  try {
    app.parse(count, arguments);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    output.json = std::find(arguments, arguments + count, std::string_view("--json")) != arguments + count;
    return report(output, [&](Console&, Summary&) { fail(Kind::usage, "{} (see --help)", error.what()); });
  }
  return report(output, [&](Console& console, Summary& summary) {
    send(send_options, console, summary, stop.get_token());
  });
}

}  // namespace
}  // namespace fw

int main(int count, char** arguments) {
  try {
    return fw::run(count, arguments);
  } catch (const std::exception& exception) {
    std::fprintf(stderr, "framewire: %s\n", exception.what());
    return 1;
  }
}
