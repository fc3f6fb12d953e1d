#include "client/copy/get.h"

#include <fcntl.h>

#include "client/copy/arrivals.h"
#include "client/output/send_report.h"
#include "transfer/receive/own_folders.h"
#include "transfer/receive/receiver.h"

namespace fw {
namespace {

// The size of the job is not known until the service has scanned it.
constexpr uint64_t kAnyLargeJob = uint64_t{1} << 40;

struct Sources {
  Remote remote;
  std::vector<std::string> paths;
};

Sources parse_sources(const std::vector<std::string>& addresses) {
  Sources sources;
  for (const std::string& address : addresses) {
    Remote remote = Remote::parse_folder(address);
    std::string path = std::exchange(remote.folder, {});
    const std::string_view trimmed = std::string_view(address).substr(0, address.find_last_not_of('/') + 1);
    if (remote.by_ssh() ? path.empty() : trimmed.ends_with("/.")) path = join_path(path, ".");
    if (!sources.paths.empty() && remote != sources.remote)
      fail(Kind::usage, "'{}' is not on the same host and volume as '{}'; get them apart", address,
           addresses[0]);
    sources.remote = std::move(remote);
    sources.paths.push_back(std::move(path));
  }
  return sources;
}

void require_local_destination(const JobOptions& options) {
  const std::string& folder = options.destination;
  if (!folder.empty() && !Remote::names_another_host(folder)) return;
  if (!folder.empty() && !Remote::looks_remote(options.sources[0]))
    fail(Kind::usage, "get fetches to this host; to copy '{}' to '{}', use 'framewire send'",
         options.sources[0], folder);
  fail(Kind::usage, "get ends with a FOLDER on this host, not '{0}'; if that is its name, write ./{0}",
       folder);
}

pb::Request pull_request(const JobOptions& options, const std::vector<std::string>& paths) {
  pb::Request request = request_for(options);
  pb::Pull& pull = *request.mutable_pull();
  pull.mutable_sources()->Assign(paths.begin(), paths.end());
  const ScanOptions scan = scan_options_for(options);
  for (const media::Span& span : scan.selection.frames.value_or(media::Spans())) {
    *pull.mutable_frames() +=
        fmt::format("{}{}-{}x{}", pull.frames().empty() ? "" : ",", span.first, span.last, span.step);
  }
  pull.set_handles(scan.selection.handles);
  for (const std::string& pattern : scan.selection.excluded.patterns()) pull.add_excluded(pattern);
  pull.set_follow_links(scan.follow_links);
  const ExamineOptions examine = examine_options_for(options);
  pull.set_check_frames(examine.check_frames);
  if (examine.hash) pull.set_hash(std::string(name_of(*examine.hash)));
  pull.set_manifest(examine.manifest);
  pull.set_tell_hashes(!options.report_file.empty());
  pull.set_check_space(!options.ignore_space);
  if (request.ByteSizeLong() > kMostMessageBytes / 2)
    fail(Kind::usage,
         "the sources' names come to over 4 MiB; name their folders or patterns, or get them in parts");
  return request;
}

void take_notes(Conversation& conversation, Arrivals& arrivals) {
  for (bool last = false; !last;) {
    const pb::Message message = conversation.expect(pb::Message::kNotes);
    arrivals.take(message.notes());
    last = message.notes().last();
  }
}

Fd open_folder(const std::filesystem::path& path) {
  const std::string cannot_open = fmt::format("cannot open the folder '{}'", path.native());
  return Fd(check(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), Kind::refused, cannot_open));
}

}  // namespace

void get(const JobOptions& options, Console& console, Summary& summary, const std::stop_token& stop) {
  summary.we_send = false;
  require_local_destination(options);
  const Sources sources = parse_sources(options.sources);
  begin_job(options, sources.remote, summary);
  pb::Request request = pull_request(options, sources.paths);
  Dialler dialler(sources.remote, key_for(sources.remote, options.key_file), options, console, summary, stop);
  dialler.limit_rate(options.bytes_a_second);
  NamedFolder folder(options.destination);
  if (request.pull().manifest()) folder = from_outermost_history(folder);
  Ledger ledger(own_ledger_file(), [&](const std::string& complaint) { console.note(complaint); });
  if (const std::optional<std::string> refusal = io_uring_refusal())
    summary.warn(problem_with("", {Kind::unsupported, *refusal}));

  RingShape ring = RingShape::for_job(kAnyLargeJob, options.lanes);
  if (options.dry_run) ring.lanes = 0;
  Arrivals arrivals(request.pull(), sources.remote.volume, options.destination, summary);
  const auto work = [&](Conversation& conversation, LaneSet& lanes) {
    conversation.on_warning = [&](const pb::Fault& fault) { arrivals.warn(fault); };
    lanes.client_sends = false;
    arrivals.begin_session();
    take_notes(conversation, arrivals);
    Destination destination(open_folder(folder.existing), folder.existing, folder.missing, {});
    const size_t descriptors = raise_descriptor_limit() * 3 / 4;
    arrivals.require_accounted_for(
        receive({request.options(), destination, ledger, arrivals, descriptors}, conversation, lanes).tally);
    take_notes(conversation, arrivals);
  };
  std::optional<Error> cause;
  try {
    const Console::Meter meter(console, [&] { return arrivals.sample(); });
    const auto session = [&] {
      // Once there was room, what is short is no longer a refusal before anything was written.
      if (summary.bytes_sent > 0) request.mutable_pull()->set_check_space(false);
      dialler.session(request, ring, work);
    };
    const auto reached = [&] { return arrivals.sample().bytes_done + arrivals.sample().files_done; };
    persist(session, reached, options.retry_seconds, dialler, console, summary, stop);
  } catch (const Error& error) {
    cause = error;
  }
  summary.stop_clock();
  if (!options.report_file.empty() && !stop.stop_requested()) {
    Examiner examiner = arrivals.examine(stop);
    write_transfer_report(examiner, summary, cause ? &*cause : nullptr, "From " + options.sources.front(),
                          options.report_file, stop);
  }
  if (cause) throw Error(*cause);
}

}  // namespace fw
