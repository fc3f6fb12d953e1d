#include "client/command_line.h"

#include <CLI/CLI.hpp>
#include <charconv>

#include "base/units.h"

namespace fw {
namespace {

constexpr const char* kDestination = "DESTINATION";

// The sources take every word, and give the last back. So CLI11 thinks that the destination is optional.
struct HelpFormat : CLI::Formatter {
  std::string make_option_usage(const CLI::Option* option) const override {
    return option->get_name() == kDestination ? kDestination : Formatter::make_option_usage(option);
  }
};

// Of the options that are added next.
void set_heading(CLI::App& command, const std::string& heading) {
  command.option_defaults()->group(heading);
}

// What `read` throws is told with the option's name.
CLI::Validator reader(const std::function<void(std::string&)>& read) {
  const auto complaint = [read](std::string& text) -> std::string {
    try {
      read(text);
      return {};
    } catch (const Error& error) {
      return error.what();
    }
  };
  return {complaint, ""};
}

// CLI11 would read 010 as eight, and frame counts are often padded.
CLI::Validator whole_number(uint64_t least, uint64_t most) {
  return reader([=](std::string& text) {
    uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || *end != '\0' || number < least || number > most)
      fail(Kind::usage, "give a whole number from {} to {}, not '{}'", least, most, text);
    text = std::to_string(number);
  });
}

CLI::Validator in_bytes() {
  return reader([](std::string& text) { text = std::to_string(parse_bytes(text)); });
}

template <typename Number>
CLI::Option* add_number(CLI::App& command, const char* name, Number& number, const char* help, uint64_t least,
                        uint64_t most) {
  return command.add_option(name, number, help)->type_name("N")->transform(whole_number(least, most));
}

// An empty name is a script's unset variable, and must not pass for an option that was left out.
CLI::Option* add_file(CLI::App& command, const char* name, std::string& file, const char* help) {
  return command.add_option(name, file, help)->type_name("FILE")->check(reader([](const std::string& text) {
    if (text.empty()) fail(Kind::usage, "the file's name is empty; give one, or leave the option out");
  }));
}

CLI::Option* add_read_by(CLI::App& command, const char* name, const char* help,
                         const std::function<void(const std::string&)>& read) {
  return command.add_option(name)->description(help)->check(reader(read));
}

// In a list of no fixed length CLI11 would take the brackets off a name such as [final], and split it at
// commas.
CLI::Option* add_sources(CLI::App& command, std::vector<std::string>& sources, const char* help) {
  constexpr int kAll = CLI::detail::expected_max_vector_size;
  return command.add_option("SOURCE", sources, help)
      ->type_name("")
      ->expected(kAll, kAll)
      ->take_all()
      ->allow_extra_args(false);
}

void add_json(CLI::App& command, CommandLine& line) {
  command.add_flag("--json", line.json, "Print the result as one JSON object");
}

void add_output(CLI::App& command, CommandLine& line) {
  add_json(command, line);
  command.add_flag("-q,--quiet", line.quiet, "Print only warnings and errors");
}

void add_key(CLI::App& command, std::string& key_file) {
  add_file(command, "--key", key_file,
           "The key (default: $FRAMEWIRE_KEY, else ~/.config/framewire/client.key)");
}

void add_routing(CLI::App& command, Routing& routing) {
  const auto set_transport = [&routing](const std::string& name) {
    if (name != "auto") routing.transport = name == "rdma" ? Transport::rdma : Transport::tcp;
  };
  command
      .add_option_function<std::string>("--transport", set_transport,
                                        "auto, the default, takes RDMA where it connects, and else TCP")
      ->check(CLI::IsMember({"auto", "rdma", "tcp"}));
  add_number(command, "--lanes", routing.lanes, "Parallel connections (default: one a core, up to 8)", 1,
             kMostLanes);
  command
      .add_option("--rail", routing.rails,
                  "Use only this RDMA port of this host, such as mlx5_0:1, or this address of the service; "
                  "may be repeated (default: all that connect)")
      ->type_name("PORT|ADDRESS")
      ->allow_extra_args(false)
      ->delimiter(',');
}

void add_selection(CLI::App& command, media::Selection& selection, CommandLine& line) {
  add_read_by(command, "--frames", "Only these frames of each sequence: 1001-1100, 1-100x2, 1-5,9",
              [&selection](const std::string& text) {
                selection.frames = media::parse_range(text);
                if (!selection.frames)
                  fail(Kind::usage, "give a range such as 1001-1100, 1-100x2 or 1-5,9, not '{}'", text);
              })
      ->type_name("RANGE");
  add_number(command, "--handles", selection.handles, "Also this many frames before and after the range", 0,
             1'000'000);
  add_read_by(command, "--exclude", "Leave out what matches, as in .gitignore; may be repeated",
              [&selection](const std::string& pattern) { selection.excluded.add(pattern); })
      ->type_name("PATTERN")
      ->take_all();
  add_file(command, "--files-from", line.source_list,
           "Read more sources from a file, one to a line; - is standard input");
}

void add_report(CLI::App& command, std::string& file) {
  add_file(command, "--report", file, "Write a page with thumbnails, gaps, timecodes and digests")
      ->type_name("FILE.html");
}

void add_landing(CLI::App& command, JobOptions& job) {
  command.add_flag("-n,--dry-run", job.dry_run, "List what would be copied, and change nothing");
  command.add_flag("--overwrite", job.overwrite,
                   "Replace files that differ; otherwise each is left as it is, and is an error");
  command.add_flag("--checksum", job.checksum,
                   "Read and compare every file that is already there, even if neither copy seems changed");
  command.add_flag("--read-back", job.read_back, "Read each file again from its new disk before naming it");
  command.add_flag("--ignore-space", job.ignore_space, "Start even if the job seems not to fit");
}

void add_checks(CLI::App& command, JobOptions& job) {
  CLI::Option* manifest =
      command.add_flag("--mhl", job.examine.manifest,
                       "Check the source's ASC MHL history, and add a generation at the destination");
  const auto set_hash = [&job](const std::string& name) { job.examine.hash = mhl::algorithm_named(name); };
  command.add_option_function<std::string>("--hash", set_hash, "The manifest's hash (default: xxh64)")
      ->check(CLI::IsMember({"xxh64", "xxh128", "xxh3", "md5", "sha1", "c4"}))
      ->needs(manifest);
  add_report(command, job.report_file);
  command.add_flag("--strict", job.strict,
                   "Exit with status 1 after any warning, such as a gap or a damaged frame");
  command.add_flag_callback(
      "--no-frame-checks", [&job] { job.examine.check_frames = false; }, "Do not look at frames' headers");
}

void add_connection(CLI::App& command, JobOptions& job) {
  add_key(command, job.key_file);
  add_routing(command, job);
  add_read_by(command, "--limit-rate", "At most this many bytes a second, such as 200M",
              [&job](const std::string& text) { job.bytes_a_second = parse_rate(text); })
      ->type_name("RATE");
  add_number(command, "--retry-for", job.retry_seconds, "How long to keep reconnecting without progress", 0,
             1'000'000)
      ->type_name("SECONDS")
      ->capture_default_str();
  command.add_flag("--no-encrypt", job.unencrypted, "Leave the payload clear, if the service allows it");
}

void add_ssh(CLI::App& command, SshOptions& ssh) {
  command.add_option("-e,--ssh", ssh.command, "The command that logs in")
      ->type_name("COMMAND")
      ->capture_default_str();
  command.add_option("--remote-program", ssh.program, "How to run framewired on that host")
      ->type_name("COMMAND")
      ->capture_default_str();
  add_number(command, "--data-port", ssh.data_port, "The port that it listens on there (default: a free one)",
             1, UINT16_MAX - 1);
}

// What send and get share.
void add_job(CLI::App& command, CommandLine& line, const char* sources, const char* destination) {
  JobOptions& job = line.job;
  add_sources(command, job.sources, sources);
  command.add_option(kDestination, job.destination, destination)->type_name("");
  add_output(command, line);
  set_heading(command, "What to copy");
  add_selection(command, job.scan.selection, line);
  command.add_flag("--follow-links", job.scan.follow_links,
                   "Copy what a link names when it leads outside the source");
  set_heading(command, "At the destination");
  add_landing(command, job);
  set_heading(command, "Checks and records");
  add_checks(command, job);
  set_heading(command, "The connection");
  add_connection(command, job);
  set_heading(command, "Through ssh, for [USER@]HOST:PATH");
  add_ssh(command, job.ssh);
}

void add_shard(CLI::App& send, JobOptions& job) {
  const auto set_shard = [&](const std::string& text) {
    if (send.count("--mhl") + send.count("--report") > 0) {
      fail(
          Kind::usage,
          "--mhl and --report describe the whole, and a shard is a part; when all shards are done, give them "
          "to the same command without --shard");
    }
    job.shard = Shard::parse(text);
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
  add_file(send, "--until", options.marker, "Stop following when this file appears")->needs(follow);
  send.add_option("--idle", options.idle_seconds,
                  "Stop following when nothing has changed for this long (default: 600, unless there is a "
                  "range or --until)")
      ->type_name("SECONDS")
      ->check(reader([](const std::string& text) {
        if (!(std::atof(text.c_str()) > 0))
          fail(Kind::usage, "give a number of seconds above 0, not '{}'", text);
      }))
      ->needs(follow);
}

void add_send(CLI::App& send, CommandLine& line) {
  JobOptions& job = line.job;
  add_job(send, line, "Files, folders (FOLDER/. sends its contents) and patterns such as shot.%04d.exr",
          "The folder to land in, made if missing: fw://HOST[:PORT]/VOLUME/FOLDER or [USER@]HOST:FOLDER");
  set_heading(send, "Renders, farms and second copies");
  add_shard(send, job);
  add_following(send, job.follow);
  CLI::Option* also = send.add_option("--also", job.also,
                                      "Another destination for the same read of the source; may be repeated")
                          ->type_name(kDestination)
                          ->allow_extra_args(false);
  send.add_option("--also-key", job.also_keys, "The key of each --also, in order")
      ->type_name("FILE")
      ->allow_extra_args(false)
      ->needs(also);
  send.footer("Example:\n  framewire send A001 fw://nas/show/day1 --mhl");
}

void add_get(CLI::App& get, CommandLine& line) {
  add_job(get, line, "Files, folders and patterns, as fw://HOST[:PORT]/VOLUME/PATH or [USER@]HOST:PATH",
          "The folder on this host to land in, made if missing");
  get.footer("Example:\n  framewire get fw://nas/show/day1/A001 work --frames 1001-1100");
}

void add_browsing(CLI::App& command, CommandLine& line, const char* address) {
  command.add_option("ADDRESS", line.browse.address, address)->type_name("")->required();
  add_key(command, line.browse.key_file);
  add_json(command, line);
}

void add_ls(CLI::App& ls, CommandLine& line) {
  add_browsing(ls, line,
               "fw://HOST[:PORT] for the volumes, or with /VOLUME/PATH for a folder, a file or a pattern");
}

void add_jobs(CLI::App& jobs, CommandLine& line) {
  add_browsing(jobs, line, "fw://HOST[:PORT], or with /VOLUME/FOLDER for only the jobs there");
  add_number(jobs, "--last", line.browse.past_jobs, "How many past jobs to show", 0, UINT32_MAX)
      ->capture_default_str();
}

void add_inspect(CLI::App& inspect, CommandLine& line) {
  add_sources(inspect, line.inspect.sources, "Files, folders and patterns such as shot.%04d.exr");
  add_selection(inspect, line.inspect.scan.selection, line);
  inspect.add_flag("--deep", line.inspect.deep, "Also decode every frame");
  add_report(inspect, line.inspect.report_file);
  add_json(inspect, line);
}

void add_verify(CLI::App& verify, CommandLine& line) {
  verify.add_option("FOLDER", line.verify_target, "The folder, or one .mhl file in it")
      ->type_name("")
      ->required();
  add_output(verify, line);
}

void add_probe(CLI::App& probe, CommandLine& line) {
  ProbeOptions& options = line.probe;
  const auto as_list = [](CLI::Option* option) {
    option->type_name("A,B")->allow_extra_args(false)->delimiter(',');
  };
  probe.add_option("SERVICE", options.service, "fw://HOST[:PORT]")->type_name("")->required();
  add_key(probe, options.key_file);
  add_routing(probe, options);
  as_list(
      probe.add_option("--sizes", options.sizes, "Parcel sizes, up to 1MiB (default: 64,4KiB,64KiB,1MiB)")
          ->transform(in_bytes()));
  as_list(add_number(probe, "--depths", options.depths, "Parcels in flight on each lane (default: 1,4,16)", 1,
                     kMostSlots));
  probe.add_option("--seconds", options.seconds, "How long to run each size at each depth")
      ->type_name("N")
      ->check(CLI::Range(0.0, double{kMostProbeTime.count()}).description(""))
      ->capture_default_str();
  add_number(probe, "--parcels", options.parcels,
             "End each step after this many on each lane, if that is sooner", 1, INT64_MAX);
  add_number(probe, "--seed", options.seed, "Chooses the test data", 0, UINT64_MAX)->capture_default_str();
  const auto set_direction = [&options](const std::string& name) {
    options.up = name != "down";
    options.down = name != "up";
  };
  probe
      .add_option_function<std::string>("--direction", set_direction,
                                        "up is from here to the service (default: both)")
      ->check(CLI::IsMember({"both", "up", "down"}));
  add_json(probe, line);
}

void add_doctor(CLI::App& doctor, CommandLine& line) {
  doctor.add_option("FOLDER", line.doctor.folder, "Also test the disk under this folder")->type_name("");
  doctor.add_option("--size", line.doctor.trial_bytes, "The most to write there (default: 1GiB)")
      ->transform(in_bytes())
      ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""))
      ->type_name("BYTES");
  add_json(doctor, line);
}

struct CommandRow {
  Command command;
  const char* name;
  const char* help;
  void (*add_options)(CLI::App&, CommandLine&);
};

constexpr auto kCommands = std::to_array<CommandRow>({
    {Command::send, "send", "Send files and folders to a service, or through ssh", add_send},
    {Command::get, "get", "Fetch files and folders from a service, or through ssh", add_get},
    {Command::ls, "ls", "List a service's volumes, or a folder as sequences", add_ls},
    {Command::jobs, "jobs", "Show what a service is doing, and what it has done", add_jobs},
    {Command::inspect, "inspect", "Describe sequences, and find gaps and damaged frames", add_inspect},
    {Command::verify, "verify", "Check a folder against its ASC MHL history or a legacy MHL file",
     add_verify},
    {Command::probe, "probe", "Test the path to a service, with no disks", add_probe},
    {Command::doctor, "doctor", "Say whether this host is ready, and what to change", add_doctor},
});

void take_destination(CommandLine& line) {
  std::vector<std::string>& words = line.job.sources;
  if (words.size() < (line.source_list.empty() ? 2 : 1)) {
    throw CLI::ValidationError(line.command == Command::send
                                   ? "send takes a SOURCE and then fw://HOST/VOLUME/FOLDER"
                                   : "get takes fw://HOST/VOLUME/SOURCE and then a FOLDER");
  }
  line.job.destination = std::move(words.back());
  words.pop_back();
}

// CLI11 would take the next word, which may be a source, as the value of --exclude=$UNSET.
void refuse_empty_values(std::span<char*> words) {
  for (const std::string_view word : words) {
    if (word == "--") return;
    if (word.starts_with("--") && word.find('=') == word.size() - 1)
      fail(Kind::usage, "{} has nothing after the '='; give a value, or leave the option out", word);
  }
}

}  // namespace

std::optional<CommandLine> CommandLine::parse(int count, char** arguments) {
  CLI::App app(
      "Moves film frame sequences over RDMA or TCP. Exit status 0 means that every file is on the far disk, "
      "verified and flushed.",
      "framewire");
  app.formatter(std::make_shared<HelpFormat>());
  app.set_version_flag("--version", "framewire " FRAMEWIRE_VERSION);
  app.require_subcommand(1);
  CommandLine line;
  for (const CommandRow& row : kCommands) {
    CLI::App* command = app.add_subcommand(row.name, row.help)->callback([&] { line.command = row.command; });
    row.add_options(*command, line);
  }
  // After the commands, which would inherit it.
  app.footer("Each command has its own --help. After an interruption, the same command resumes.");
  refuse_empty_values(std::span(arguments, count).subspan(1));
  try {
    app.parse(count, arguments);
    if (line.command == Command::send || line.command == Command::get) take_destination(line);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty())
      fail(Kind::usage, "start with send, get, ls, jobs, inspect, verify, probe or doctor (see --help)");
    fail(Kind::usage, "{} (see 'framewire {} --help')", error.what(), app.get_subcommands()[0]->get_name());
  }
  return line;
}

}  // namespace fw
