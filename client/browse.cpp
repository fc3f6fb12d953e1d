#include "client/browse.h"

#include <algorithm>
#include <ctime>

#include "base/text.h"
#include "client/connect/remote.h"

namespace fw {
namespace {

// The pages, joined.
pb::Answer ask(const BrowseOptions& options, pb::Query::Topic topic, const std::stop_token& stop) {
  const Remote remote = Remote::parse(options.address);
  const Key key = load_key(options.key_file);
  Conversation conversation(
      connect_tls(connect_tcp(Address::resolve(remote.host, remote.port), stop), key, stop));
  const std::stop_callback on_stop(stop, [&] { conversation.interrupt({Kind::interrupted, "interrupted"}); });
  conversation.greet();
  pb::Message message;
  pb::Query& query = *message.mutable_query();
  query.set_topic(topic);
  query.set_volume(remote.volume);
  query.set_path(remote.folder);
  query.set_most_past_jobs(options.past_jobs);
  conversation.send(message);
  pb::Answer whole;
  while (!whole.last()) whole.MergeFrom(conversation.expect(pb::Message::kAnswer).answer());
  return whole;
}

std::string local_time(time_t seconds) {
  tm parts{};
  std::array<char, 32> text{};
  if (localtime_r(&seconds, &parts) != nullptr) strftime(text.data(), text.size(), "%F %R", &parts);
  return text.data();
}

std::string listed(int64_t mtime, const std::string& size, const std::string& name) {
  return fmt::format("{:16}  {:>8}  {}\n", local_time(mtime), size, printable(name));
}

std::string part_of(const std::string& done, const std::string& total, bool partial) {
  return partial ? done + " of " + total : done;
}

}  // namespace

void list_files(const BrowseOptions& options, Listing& listing, const std::stop_token& stop) {
  const pb::Answer answer = ask(options, pb::Query::FILES, stop);
  listing.volumes.assign(answer.volumes().begin(), answer.volumes().end());
  std::map<std::string_view, const OfferedEntry*> by_name;
  for (const OfferedEntry& entry : answer.entries()) by_name[entry.name()] = &entry;
  std::vector<std::string_view> files;
  for (const auto& [name, entry] : by_name) {
    if (entry->type() == OfferedEntry::FILE) files.push_back(name);
  }
  for (media::Sequence& sequence : media::group_names(files).sequences) {
    Listing::Clip& clip = listing.clips.emplace_back(Listing::Clip{std::move(sequence), {}, 0, INT64_MIN});
    const std::vector<int64_t> numbers = clip.sequence.numbers();
    clip.missing = media::missing_from({{numbers.front(), numbers.back()}}, numbers);
    for (const media::Frame& frame : clip.sequence.frames) {
      const OfferedEntry& entry = *by_name.extract(files[frame.file]).mapped();
      clip.bytes += entry.size();
      clip.mtime = std::max(clip.mtime, entry.mtime_seconds());
    }
  }
  for (const auto& other : by_name) listing.others.push_back(*other.second);
}

void list_jobs(const BrowseOptions& options, JobList& list, const std::stop_token& stop) {
  const pb::Answer answer = ask(options, pb::Query::JOBS, stop);
  list.jobs.assign(answer.jobs().begin(), answer.jobs().end());
}

std::string Listing::text() const {
  std::multimap<std::string, std::string> lines;
  for (const pb::Answer::VolumeRights& volume : volumes) {
    const char* rights = !volume.write() ? "read" : volume.read() ? "read, write" : "write";
    lines.emplace(volume.name(), fmt::format("{:11}  {}/\n", rights, printable(volume.name())));
  }
  for (const Clip& clip : clips) {
    const std::vector<media::Frame>& frames = clip.sequence.frames;
    const std::string pattern = clip.sequence.shape.pattern();
    const std::string gaps = clip.missing.empty() ? "" : ", missing " + media::format_range(clip.missing);
    lines.emplace(pattern,
                  listed(clip.mtime, format_bytes(clip.bytes),
                         fmt::format("{}  {} ({}{})", pattern,
                                     media::format_range({{frames.front().number, frames.back().number}}),
                                     count_of(frames.size(), "frame"), gaps)));
  }
  for (const OfferedEntry& entry : others) {
    const bool file = entry.type() == OfferedEntry::FILE;
    const std::string mark = file                                   ? ""
                             : entry.type() == OfferedEntry::FOLDER ? "/"
                                                                    : " -> " + entry.link_target();
    lines.emplace(entry.name(),
                  listed(entry.mtime_seconds(), file ? format_bytes(entry.size()) : "", entry.name() + mark));
  }
  std::string text;
  for (const auto& line : lines) text += line.second;
  return text;
}

std::string JobList::text() const {
  if (jobs.empty()) return was_ended() ? "" : "No jobs.\n";
  std::vector<std::vector<std::string>> rows{
      {"JOB", "STARTED", "STATE", "KEY", "HOST", "FILES", "BYTES", "RATE", "BOTTLENECK", "FOLDER"}};
  for (const pb::JobRecord& job : jobs) {
    // A later session can find again what an earlier one landed.
    const uint64_t files =
        std::min(job.landed() + job.skipped(), job.total_files() > 0 ? job.total_files() : UINT64_MAX);
    const bool partial = files < job.total_files();
    const std::string why = job.has_fault()    ? fmt::format("  ({})", job.fault().message())
                            : job.failed() > 0 ? fmt::format("  ({} failed)", count_of(job.failed(), "file"))
                            : job.has_playable_through()
                                ? fmt::format("  (playable through frame {})", job.playable_through())
                                : "";
    rows.push_back({job.id().substr(0, 8), local_time(job.started()), job.state(), job.key(), job.peer(),
                    part_of(std::to_string(files), std::to_string(job.total_files()), partial),
                    part_of(format_bytes(job.bytes()), format_bytes(job.total_bytes()), partial),
                    job.seconds() > 0 ? format_bytes(job.bytes() / job.seconds()) + "/s" : "-",
                    job.bottleneck().empty() ? "-" : job.bottleneck(),
                    fmt::format("{} {}/{}{}", job.direction() == "in" ? "to" : "from", job.volume(),
                                job.folder(), why)});
  }
  return format_table(std::move(rows));
}

}  // namespace fw
