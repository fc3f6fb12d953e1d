// framewire: the command line.
#include <CLI/CLI.hpp>
#include <csignal>

#include "base/signals.h"
#include "base/units.h"
#include "client/browse.h"
#include "client/copy/fan_out.h"
#include "client/copy/get.h"
#include "client/copy/send.h"
#include "client/diagnose/doctor.h"
#include "client/diagnose/probe.h"
#include "client/inspect.h"
#include "client/verify.h"
#include "media/names/file_list.h"

namespace fw {
namespace {

struct Output {
  bool json = false;
  bool quiet = false;
};

// The options of the commands that open lanes.
void add_routing(CLI::App& command, Routing& routing, std::string& key_file) {
  command
      .add_option("--key", key_file, "The key (default: $FRAMEWIRE_KEY, else ~/.config/framewire/client.key)")
      ->type_name("FILE");
  const auto set_transport = [&routing](const std::string& name) {
    if (name != "auto") routing.transport = name == "rdma" ? Transport::rdma : Transport::tcp;
  };
  command.add_option_function<std::string>("--transport", set_transport, "auto takes RDMA where it connects")
      ->check(CLI::IsMember({"auto", "rdma", "tcp"}));
  command.add_option("--lanes", routing.lanes, "Parallel connections (default: one a core, up to 8)")
      ->check(CLI::Range(1U, kMostLanes));
  command
      .add_option("--rail", routing.rails,
                  "Use only this RDMA port of this host, such as mlx5_0:1, or this address of the service; "
                  "may be repeated (default: all that connect)")
      ->type_name("PORT|ADDRESS")
      ->allow_extra_args(false)
      ->delimiter(',');
}

void add_output(CLI::App& command, Output& output) {
  command.add_flag("--json", output.json, "Print the result as one JSON object");
  command.add_flag("-q,--quiet", output.quiet, "Print only warnings and errors");
}

// The options that send and inspect share. `list` is the name that --files-from gives.
void add_selection(CLI::App& command, media::Selection& selection, std::string& list,
                   std::string& report_file) {
  const auto set_frames = [&selection](const std::string& text) {
    selection.frames = media::parse_range(text);
    if (!selection.frames)
      throw CLI::ValidationError("--frames takes a range such as 1001-1100, 1-100x2 or 1-5,9");
  };
  command
      .add_option_function<std::string>("--frames", set_frames,
                                        "Only these frames of each sequence: 1001-1100, 1-100x2, 1-5,9")
      ->type_name("RANGE");
  command.add_option("--handles", selection.handles, "Also this many frames before and after the range")
      ->type_name("N")
      ->check(CLI::Range(0, 1'000'000).description(""));
  const auto exclude = [&selection](const std::string& pattern) { selection.excluded.add(pattern); };
  command
      .add_option_function<std::string>("--exclude", exclude,
                                        "Leave out what matches, as in .gitignore; may be repeated")
      ->type_name("PATTERN")
      ->trigger_on_parse();
  command
      .add_option("--files-from", list, "Read more sources from a file, one to a line; - is standard input")
      ->type_name("FILE");
  command.add_option("--report", report_file, "Write a page with thumbnails, gaps, timecodes and digests")
      ->type_name("FILE.html");
}

void add_listed(const std::string& list, std::vector<std::string>& sources) {
  if (!list.empty()) std::ranges::move(media::read_file_list(list), std::back_inserter(sources));
  if (sources.empty()) fail(Kind::usage, "no SOURCE was given (see --help)");
}

void add_checks(CLI::App& send, JobOptions& options) {
  CLI::Option* manifest =
      send.add_flag("--mhl", options.examine.manifest,
                    "Check the source's ASC MHL history, and add a generation at the destination");
  const auto set_hash = [&options](const std::string& name) {
    options.examine.hash = mhl::algorithm_named(name);
  };
  send.add_option_function<std::string>("--hash", set_hash, "The manifest's hash (default: xxh64)")
      ->check(CLI::IsMember({"xxh64", "xxh128", "xxh3", "md5", "sha1", "c4"}))
      ->needs(manifest);
  send.add_flag("--strict", options.strict,
                "Exit with status 1 after any warning, such as a gap or a damaged frame");
  send.add_flag_callback(
      "--no-frame-checks", [&options] { options.examine.check_frames = false; },
      "Do not look at frames' headers");
}

void add_shard(CLI::App& send, JobOptions& options) {
  const auto set_shard = [&send, &options](const std::string& text) {
    if (send.count("--mhl") + send.count("--report") > 0) {
      throw CLI::ValidationError(
          "--mhl and --report describe the whole, and a shard is a part; when all shards are done, give them "
          "to the same command without --shard");
    }
    try {
      options.shard = Shard::parse(text);
    } catch (const Error& error) {
      throw CLI::ValidationError(error.what());
    }
  };
  send.add_option_function<std::string>("--shard", set_shard,
                                        "Send only share K of N, from 1; slurm takes this task's place")
      ->type_name("K/N|slurm");
}

void add_following(CLI::App& send, FollowOptions& options) {
  CLI::Option* follow = send.add_flag("--follow", options.enabled,
                                      "Send frames as they are finished, while others are being written")
                            ->excludes("--dry-run")
                            ->excludes("--shard");
  send.add_option("--until", options.marker, "Stop following when this file appears")
      ->type_name("FILE")
      ->needs(follow);
  send.add_option("--idle", options.idle_seconds,
                  "Stop following when nothing has changed for this long (default: 600, unless there is a "
                  "range or --until)")
      ->type_name("SECONDS")
      ->check(CLI::PositiveNumber.description(""))
      ->needs(follow);
}

void add_fan_out(CLI::App& send, JobOptions& options) {
  CLI::Option* also = send.add_option("--also", options.also,
                                      "Another destination for the same read of the source; may be repeated")
                          ->type_name("fw://...")
                          ->allow_extra_args(false);
  send.add_option("--also-key", options.also_keys, "The key of each --also, in order")
      ->type_name("FILE")
      ->allow_extra_args(false)
      ->needs(also);
}

CLI::App* add_inspect(CLI::App& app, InspectOptions& options, std::string& list, Output& output) {
  CLI::App* inspect = app.add_subcommand("inspect", "Describe sequences, and find gaps and damaged frames");
  inspect->add_option("SOURCE", options.sources, "Files, folders and patterns such as shot.%04d.exr")
      ->type_name("");
  add_selection(*inspect, options.scan.selection, list, options.report_file);
  inspect->add_flag("--deep", options.deep, "Also decode every frame");
  inspect->add_flag("--json", output.json, "Print the result as one JSON object");
  return inspect;
}

CLI::App* add_browsing(CLI::App* command, BrowseOptions& options, Output& output) {
  command->add_option("ADDRESS", options.address, "fw://HOST[:PORT], and perhaps /VOLUME/FOLDER")
      ->type_name("")
      ->required();
  command->add_option("--key", options.key_file, "The key, as for send")->type_name("FILE");
  command->add_flag("--json", output.json, "Print the result as one JSON object");
  return command;
}

CLI::App* add_ls(CLI::App& app, BrowseOptions& options, Output& output) {
  return add_browsing(app.add_subcommand("ls", "List a service's volumes, or a folder as sequences"), options,
                      output);
}

CLI::App* add_jobs(CLI::App& app, BrowseOptions& options, Output& output) {
  CLI::App* jobs = app.add_subcommand("jobs", "Show what a service is doing, and what it has done");
  jobs->add_option("--last", options.past_jobs, "How many past jobs to show")
      ->type_name("N")
      ->capture_default_str();
  return add_browsing(jobs, options, output);
}

CLI::App* add_verify(CLI::App& app, std::string& folder, Output& output) {
  CLI::App* verify =
      app.add_subcommand("verify", "Check a folder against its ASC MHL history or a legacy MHL file");
  verify->add_option("FOLDER", folder, "The folder, or one .mhl file in it")->type_name("")->required();
  add_output(*verify, output);
  return verify;
}

// The options that send and get share.
void add_transfer(CLI::App* send, JobOptions& options) {
  add_routing(*send, options, options.key_file);
  send->add_flag("--overwrite", options.overwrite, "Replace files that differ");
  send->add_flag("--checksum", options.checksum,
                 "Read and compare every existing file, whatever the ledger says");
  send->add_flag("--read-back", options.read_back, "Read each file again from its new disk before naming it");
  send->add_flag("-n,--dry-run", options.dry_run, "List what would be sent, and change nothing");
  send->add_flag("--follow-links", options.scan.follow_links,
                 "Send what a link names when it leads outside the source");
  send->add_flag("--ignore-space", options.ignore_space, "Start even if the job seems not to fit");
  send->add_flag("--no-encrypt", options.unencrypted, "Leave the payload clear, if the service allows it");
  send->add_option("--retry-for", options.retry_seconds, "How long to keep reconnecting without progress")
      ->type_name("SECONDS")
      ->check(CLI::Range(0, 1'000'000))
      ->capture_default_str();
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
  send->add_option("-e,--ssh", options.ssh.command, "For [USER@]HOST:PATH: the command that logs in")
      ->type_name("COMMAND")
      ->capture_default_str();
  send->add_option("--remote-program", options.ssh.program, "For ssh: how to run framewired on that host")
      ->type_name("COMMAND");
  send->add_option("--data-port", options.ssh.data_port,
                   "For ssh: the port that it listens on (default: a free one)")
      ->type_name("N")
      ->check(CLI::Range(1, UINT16_MAX - 1).description(""));
}

CLI::App* add_get(CLI::App& app, JobOptions& options, std::string& list, Output& output) {
  CLI::App* get = app.add_subcommand("get", "Fetch files and folders from a service, or through ssh");
  get->add_option("SOURCE", options.sources,
                  "Files, folders and patterns, as fw://HOST[:PORT]/VOLUME/PATH or [USER@]HOST:PATH, then a "
                  "FOLDER here")
      ->type_name("")
      ->required();
  add_transfer(get, options);
  add_selection(*get, options.scan.selection, list, options.report_file);
  add_checks(*get, options);
  add_output(*get, output);
  get->callback([&options, &list] {
    if (options.sources.size() < 2 && list.empty())
      throw CLI::ValidationError("get takes fw://HOST/VOLUME/SOURCE and then a FOLDER");
    options.destination = options.sources.back();
    options.sources.pop_back();
  });
  return get;
}

CLI::App* add_send(CLI::App& app, JobOptions& options, std::string& list, Output& output) {
  CLI::App* send = app.add_subcommand("send", "Send files and folders to a service, or through ssh");
  send->add_option("SOURCE", options.sources,
                   "Files, folders (FOLDER/. sends its contents) and patterns such as shot.%04d.exr, then "
                   "fw://HOST[:PORT]/VOLUME/FOLDER or [USER@]HOST:FOLDER")
      ->type_name("")
      ->required();
  add_transfer(send, options);
  add_selection(*send, options.scan.selection, list, options.report_file);
  add_checks(*send, options);
  add_shard(*send, options);
  add_following(*send, options.follow);
  add_fan_out(*send, options);
  add_output(*send, output);
  send->callback([&options, &list] {
    if (options.sources.size() < 2 && list.empty())
      throw CLI::ValidationError("send takes a SOURCE and then fw://HOST/VOLUME/FOLDER");
    options.destination = options.sources.back();
    options.sources.pop_back();
  });
  return send;
}

std::string in_bytes(const std::string& size) {
  try {
    return std::to_string(parse_bytes(size));
  } catch (const Error& error) {
    throw CLI::ValidationError(error.what());
  }
}

CLI::App* add_probe(CLI::App& app, ProbeOptions& options, Output& output) {
  CLI::App* probe = app.add_subcommand("probe", "Test the path to a service, with no disks");
  probe->add_option("SERVICE", options.service, "fw://HOST[:PORT]")->type_name("")->required();
  add_routing(*probe, options, options.key_file);
  probe->add_option("--sizes", options.sizes, "Parcel sizes, up to 1MiB (default: 64,4KiB,64KiB,1MiB)")
      ->transform(in_bytes)
      ->type_name("A,B")
      ->allow_extra_args(false)
      ->delimiter(',');
  probe->add_option("--depths", options.depths, "Parcels in flight on each lane (default: 1,4,16)")
      ->check(CLI::Range(1U, kMostSlots).description(""))
      ->type_name("A,B")
      ->allow_extra_args(false)
      ->delimiter(',');
  probe->add_option("--seconds", options.seconds, "For each size at each depth")
      ->check(CLI::Range(0.0, double{kMostProbeTime.count()}).description(""))
      ->capture_default_str();
  probe
      ->add_option("--parcels", options.parcels,
                   "End each step after this many on each lane, if that is sooner")
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""));
  probe->add_option("--seed", options.seed, "Chooses the patterns")->capture_default_str();
  const auto set_direction = [&options](const std::string& name) {
    options.up = name != "down";
    options.down = name != "up";
  };
  probe->add_option_function<std::string>("--direction", set_direction, "up is from here to the service")
      ->check(CLI::IsMember({"both", "up", "down"}));
  probe->add_flag("--json", output.json, "Print the result as one JSON object");
  return probe;
}

CLI::App* add_doctor(CLI::App& app, DoctorOptions& options, Output& output) {
  CLI::App* doctor = app.add_subcommand("doctor", "Say whether this host is ready, and what to change");
  doctor->add_option("FOLDER", options.folder, "Also test the disk under this folder")->type_name("");
  doctor->add_option("--size", options.trial_bytes, "The most to write there (default: 1GiB)")
      ->transform(in_bytes)
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""))
      ->type_name("BYTES");
  doctor->add_flag("--json", output.json, "Print the result as one JSON object");
  return doctor;
}

template <typename Result>
int report(const Output& output, const std::function<void(Console&, Result&)>& command) {
  Console console(output.quiet);
  Result summary(console);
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
  JobOptions send_options;
  InspectOptions inspect_options;
  std::string list;
  std::string verify_folder;
  add_send(app, send_options, list, output);
  const CLI::App* getting = add_get(app, send_options, list, output);
  BrowseOptions browse_options;
  const CLI::App* listing_files = add_ls(app, browse_options, output);
  const CLI::App* listing_jobs = add_jobs(app, browse_options, output);
  const CLI::App* inspecting = add_inspect(app, inspect_options, list, output);
  const CLI::App* verifying = add_verify(app, verify_folder, output);
  ProbeOptions probe_options;
  const CLI::App* probing = add_probe(app, probe_options, output);
  DoctorOptions doctor_options;
  const CLI::App* doctoring = add_doctor(app, doctor_options, output);
  try {
    app.parse(count, arguments);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    output.json = std::find(arguments, arguments + count, std::string_view("--json")) != arguments + count;
    return report<Summary>(output, [&](Console&, Summary&) {
      if (app.get_subcommands().empty())
        fail(Kind::usage, "start with send, get, ls, jobs, inspect, verify, probe or doctor (see --help)");
      fail(Kind::usage, "{} (see --help)", error.what());
    });
  }
  if (probing->parsed()) {
    return report<ProbeSummary>(output, [&](Console& console, ProbeSummary& summary) {
      probe(probe_options, console, summary, stop.get_token());
    });
  }
  if (doctoring->parsed()) {
    return report<Diagnosis>(output, [&](Console&, Diagnosis& diagnosis) {
      diagnose(doctor_options, diagnosis, stop.get_token());
    });
  }
  if (listing_files->parsed()) {
    return report<Listing>(
        output, [&](Console&, Listing& listing) { list_files(browse_options, listing, stop.get_token()); });
  }
  if (listing_jobs->parsed()) {
    return report<JobList>(
        output, [&](Console&, JobList& jobs) { list_jobs(browse_options, jobs, stop.get_token()); });
  }
  if (inspecting->parsed()) {
    return report<Inspection>(output, [&](Console& console, Inspection& inspection) {
      add_listed(list, inspect_options.sources);
      inspect(inspect_options, console, inspection, stop.get_token());
    });
  }
  if (verifying->parsed()) {
    return report<VerifySummary>(output, [&](Console& console, VerifySummary& summary) {
      verify(verify_folder, console, summary, stop.get_token());
    });
  }
  if (!send_options.also.empty()) {
    return report<FanOutSummary>(output, [&](Console& console, FanOutSummary& summary) {
      add_listed(list, send_options.sources);
      fan_out(send_options, console, summary, stop.get_token());
    });
  }
  return report<Summary>(output, [&](Console& console, Summary& summary) {
    add_listed(list, send_options.sources);
    if (getting->parsed()) return get(send_options, console, summary, stop.get_token());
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
