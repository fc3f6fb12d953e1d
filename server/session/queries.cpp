#include "server/session/queries.h"

#include <sys/stat.h>
#include <unistd.h>

#include "media/names/pattern.h"
#include "media/names/selection.h"
#include "server/log.h"
#include "server/settings/volume.h"

namespace fw {
namespace {

// With the longest names and texts, a page still fits in one message.
constexpr size_t kPageItems = 512;

// A file server's round trips overlap.
constexpr size_t kLookingThreads = 8;
constexpr size_t kLookGrain = 64;

std::vector<std::string> names_matching(const Folder& folder, const std::string& path,
                                        const std::string& pattern) {
  const std::vector<std::string> all = list_names(folder.fd(), Kind::refused);
  const std::vector<std::string_view> there(all.begin(), all.end());
  std::vector<std::string> names;
  for (const std::string& view : media::expand_views(pattern)) {
    const media::Clip clip = media::select_pattern(media::shown_folder(path), view, there, {});
    for (const media::Frame frame : clip.sequence.frames) names.push_back(all[frame.file]);
  }
  return names;
}

class Answerer {
 public:
  Answerer(const Session& session, const pb::Query& query)
      : session_(session),
        query_(query),
        config_(session.entry.require(query.volume().empty()             ? Right::none
                                      : query.topic() == pb::Query::JOBS ? Right::see
                                                                         : Right::read,
                                      query.volume())),
        key_(config_->keys.at(session.entry.key_name())) {}

  void run() {
    if (!is_plain_path(query_.path())) fail(Kind::refused, "the path must be a plain one inside the volume");
    if (query_.topic() == pb::Query::JOBS) {
      list_jobs();
    } else if (query_.volume().empty()) {
      list_volumes();
    } else {
      list_files();
    }
    page().set_last(true);
    session_.conversation.send(message_);
  }

 private:
  pb::Answer& page() { return *message_.mutable_answer(); }

  void turn_page() {
    // This is where a removed key, or a client that has gone, ends a long answer.
    session_.conversation.expect_silence();
    session_.conversation.send(std::exchange(message_, {}));
  }

  void list_volumes() {
    for (const std::string& name : config_->volumes_of(key_)) {
      pb::Answer::VolumeRights& volume = *page().add_volumes();
      volume.set_name(name);
      volume.set_read(key_.read.contains(name));
      volume.set_write(key_.write.contains(name));
    }
  }

  // As for a source, what really has the name wins over a pattern.
  std::pair<std::shared_ptr<Folder>, std::vector<std::string>> look_up(Destination& volume) const {
    const auto [parent, name] = split_path(query_.path());
    std::shared_ptr<Folder> folder = volume.find(parent);
    if (folder && !name.empty()) {
      const std::optional<FileState> named = folder->find(name);
      if (named && !S_ISDIR(named->mode)) return {folder, {name}};
      if (!named && media::is_pattern(name)) return {folder, names_matching(*folder, parent, name)};
      folder = named ? volume.find(query_.path()) : nullptr;
    }
    if (!folder)
      fail(Kind::refused, "the volume '{}' has no '{}'; list the folder above it to see what is there",
           query_.volume(), query_.path());
    return {folder, list_names(folder->fd(), Kind::refused)};
  }

  void list_files() {
    const Volume& settings = config_->volumes.at(query_.volume());
    Destination volume(open_volume(query_.volume(), settings), settings.path, "", {});
    std::shared_ptr<Folder> folder;
    std::vector<std::string> names;
    try {
      std::tie(folder, names) = look_up(volume);
    } catch (const Error& error) {
      throw Error(Kind::refused, error.what());
    }
    std::erase_if(names, is_hidden_name);
    log_info("listed", {{"key", session_.entry.key_name()},
                        {"peer", session_.peer.text()},
                        {"volume", query_.volume()},
                        {"path", query_.path()}});
    WorkPool pool(kLookingThreads);
    for (size_t first = 0; first < names.size(); first += kPageItems) {
      std::vector<std::optional<FileState>> states(std::min(kPageItems, names.size() - first));
      pool.for_each(states.size(), kLookGrain,
                    [&](size_t index) { states[index] = folder->find(names[first + index]); });
      for (size_t index = 0; index < states.size(); ++index) {
        if (states[index]) add_entry(*folder, names[first + index], *states[index]);
      }
      if (page().entries_size() > 0) turn_page();
    }
  }

  void add_entry(const Folder& folder, const std::string& name, const FileState& state) {
    OfferedEntry& entry = *page().add_entries();
    entry.set_name(name);
    entry.set_mode(state.mode & ALLPERMS);
    entry.set_mtime_seconds(state.mtime.seconds);
    if (S_ISDIR(state.mode)) {
      entry.set_type(OfferedEntry::FOLDER);
    } else if (S_ISLNK(state.mode)) {
      entry.set_type(OfferedEntry::LINK);
      std::array<char, kMostPathBytes> target{};
      const ssize_t length = readlinkat(folder.fd(), name.c_str(), target.data(), target.size());
      entry.set_link_target(target.data(), std::max<ssize_t>(length, 0));
    } else {
      entry.set_size(state.size);
    }
  }

  // A key that may only write is a drop box: it does not learn what others have put there.
  bool may_see(const pb::JobRecord& job) const {
    const bool own = job.key() == session_.entry.key_name() && key_.write.contains(job.volume());
    const bool beneath = query_.path().empty() || (job.folder() + '/').starts_with(query_.path() + '/');
    return (own || key_.read.contains(job.volume())) && beneath &&
           (query_.volume().empty() || job.volume() == query_.volume());
  }

  void list_jobs() {
    History& history = session_.facilities.history;
    std::vector<pb::JobRecord> jobs;
    std::set<std::pair<std::string, std::string>> live;
    for (const pb::JobRecord& job : session_.facilities.roster.live_jobs()) {
      if (!may_see(job) || !live.emplace(job.key(), job.id()).second) continue;
      // The history holds this session's start, and the sessions before it.
      pb::JobRecord& shown = jobs.emplace_back(carried_on(history.find(job.key(), job.id()), job));
      shown.set_sessions(std::max<uint64_t>(1, shown.sessions()));
    }
    history.each([&](pb::JobRecord job) {
      if (jobs.size() - live.size() >= query_.most_past_jobs()) return false;
      if (!may_see(job) || live.contains({job.key(), job.id()})) return true;
      // The service was killed under it.
      if (job.state() == job_state::kRunning) job.set_state(job_state::kInterrupted);
      jobs.push_back(std::move(job));
      return true;
    });
    for (pb::JobRecord& job : jobs) {
      *page().add_jobs() = std::move(job);
      if (page().jobs_size() == int{kPageItems}) turn_page();
    }
  }

  const Session& session_;
  const pb::Query& query_;
  const std::shared_ptr<const Config> config_;
  const NamedKey& key_;
  pb::Message message_;
};

}  // namespace

void answer_query(const Session& session, const pb::Query& query) {
  Answerer(session, query).run();
}

}  // namespace fw
