#include "transfer/receive/committer.h"

#include <pthread.h>

namespace fw {
namespace {

// A flush costs about the same for one file as for a thousand, so a group stays open this long, unless it
// holds so much of the window that the sender would soon stall, or nothing else is on its way.
constexpr std::chrono::milliseconds kGroupTime{100};
constexpr uint32_t kGroupsInWindow = 3;

constexpr size_t kDigestsInReply = 1 << 16;
constexpr size_t kSerial = SIZE_MAX / 2;

Error flush_error(int number) {
  return system_error(Kind::write_failed, "cannot flush", number);
}

}  // namespace

Committer::Committer(const ReceiveContext& context) : context_(context) {
  for (std::thread& thread : threads_) {
    thread = std::thread([this] {
      pthread_setname_np(pthread_self(), "commit");
      try {
        while (commit_next_group()) continue;
      } catch (const std::exception& exception) {
        context_.conversation.interrupt(as_error(exception));
      }
    });
  }
}

void Committer::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  for (std::thread& thread : threads_) {
    if (thread.joinable()) thread.join();
  }
  const std::lock_guard lock(mutex_);
  waiting_.clear();
}

void Committer::add(const std::shared_ptr<Incoming>& file) {
  if (file->comparing() && !file->matches_source()) return on_different(*file);
  if (context_.options.dry_run()) {
    context_.files.settle(file->id(), file->target().size, Reply::SKIPPED);
    return context_.files.send_replies();
  }
  const size_t unsettled = context_.files.size();
  const std::lock_guard lock(mutex_);
  if (stopping_) return;
  waiting_.push_back(file);
  hurry_ = waiting_.size() >= context_.window / kGroupsInWindow || waiting_.size() + committing_ >= unsettled;
  if (hurry_ || waiting_.size() == 1) changed_.notify_one();
}

void Committer::on_different(Incoming& existing) {
  Register& files = context_.files;
  if (!context_.options.overwrite()) {
    return files.fail(
        existing, {Kind::conflict,
                   "the destination has a file of this name with other content; --overwrite replaces it"});
  }
  if (context_.options.dry_run()) {
    files.settle(existing.id(), existing.target().size, Reply::WOULD_SEND);
  } else {
    const auto file =
        std::make_shared<Incoming>(existing.id(), existing.target(), existing.source_identity(), false);
    files.add(file);
    if (file->target().size >= kResumableBytes) return resume_and_ask(file);
    files.reply(existing.id(), Reply::SEND);
  }
  files.send_replies();
}

void Committer::resume_and_ask(const std::shared_ptr<Incoming>& file) {
  context_.helpers.reading.post([this, file] {
    Register& files = context_.files;
    try {
      const auto on_found = [&](uint32_t held_extents) { files.announce_held(file->id(), held_extents); };
      if (auto staged = StagedFile::resume(file->target(), context_.helpers.stop.get_token(), on_found)) {
        const std::vector<Digest>& digests = staged->digests();
        for (size_t first = 0; first < digests.size(); first += kDigestsInReply) {
          const size_t count = std::min(kDigestsInReply, digests.size() - first);
          files.reply(file->id(), Reply::HAVE,
                      {reinterpret_cast<const char*>(&digests[first]), count * sizeof(Digest)});
        }
        context_.observer.on_resumed((digests.size() - std::ranges::count(digests, kHole)) * kExtentBytes);
        file->adopt(std::move(staged));
      }
      files.reply(file->id(), Reply::SEND);
      files.send_replies();
    } catch (const std::exception& exception) {
      files.fail(*file, as_error(exception));
    }
  });
}

IncomingFiles Committer::next_group() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
  changed_.wait_for(lock, kGroupTime, [this] { return stopping_ || hurry_; });
  hurry_ = false;
  committing_ += waiting_.size();
  return std::exchange(waiting_, {});
}

bool Committer::commit_next_group() {
  std::unique_lock data_stage(data_stage_);
  IncomingFiles group = next_group();
  const size_t taken = group.size();
  if (taken == 0) return false;
  // A file server's round trips overlap. A local disk's calls are too short to share out in ones.
  const FileSystem& file_system = group.front()->target().folder->file_system();
  const bool local = file_system.flushes_whole();
  each(group, local ? 256 : 1, [this](Incoming& file) {
    file.stage();  // Nothing has yet, if no extent came.
    if (!file.is_staged()) return;
    if (!file.matches_source())
      fail(Kind::mismatch, "the bytes written differ from the bytes read; send it again");
    context_.files.warn_of_refused_attributes(file.staged().finish());
    if (state_of(file.staged().fd()).value_or(FileState{.size = UINT64_MAX}).size != file.target().size)
      fail(Kind::mismatch, "the file that was written does not have the source's length");
  });
  const Deadline started = Clock::now();
  flush_data(group);
  if (context_.options.read_back()) {
    each(group, 1, [this](Incoming& file) { file.staged().read_back(context_.helpers.stop.get_token()); });
  }

  const std::lock_guard name_stage(name_stage_);
  data_stage.unlock();
  each(group, kSerial, [](Incoming& file) { file.staged().publish(); });
  flush_names(group);
  context_.observer.on_flushed(std::chrono::duration<double>(Clock::now() - started).count());
  acknowledge(group);
  if (const int error = file_system.failure()) {
    throw system_error(Kind::write_failed, "the job stops, since the destination's disk cannot flush", error);
  }
  committing_ -= taken;
  return true;
}

// Files that fail a step leave the group.
void Committer::each(IncomingFiles& group, size_t grain, const std::function<void(Incoming&)>& step) {
  context_.helpers.quick.for_each(group.size(), grain, [&](size_t index) {
    try {
      if (group[index]->failed()) return;
      step(*group[index]);
    } catch (const Error& error) {
      context_.files.fail(*group[index], error);
      group[index] = nullptr;
    }
  });
  std::erase_if(group, [](const auto& file) { return !file || file->failed(); });
}

void Committer::flush_data(IncomingFiles& group) {
  std::vector<Flush> flushes;
  for (const auto& file : group)
    flushes.push_back({file->staged().fd(), &file->target().folder->file_system()});
  flush_all(flushes, context_.helpers.quick);
  for (size_t index = 0; index < group.size(); ++index) {
    if (flushes[index].error != 0) context_.files.fail(*group[index], flush_error(flushes[index].error));
  }
}

void Committer::flush_names(IncomingFiles& group) {
  std::vector<Flush> flushes;
  std::unordered_map<int, int> errors;  // By descriptor.
  for (const auto& file : group) {
    const Folder& folder = *file->target().folder;
    if (errors.emplace(folder.fd(), 0).second) flushes.push_back({folder.fd(), &folder.file_system()});
    if (file->staged().was_nameless()) flushes.push_back({file->staged().fd(), &folder.file_system()});
  }
  flush_all(flushes, context_.helpers.quick);
  for (const Flush& flush : flushes) {
    if (flush.error != 0) errors[flush.fd] = flush.error;
  }
  each(group, kSerial, [&](Incoming& file) {
    for (const int fd : {file.target().folder->fd(), file.staged().fd()}) {
      if (const auto found = errors.find(fd); found != errors.end() && found->second != 0)
        throw flush_error(found->second);
    }
  });
  context_.destination.flush_parents(context_.helpers.quick);
}

void Committer::acknowledge(const IncomingFiles& group) {
  std::vector<Ledger::Row> rows;
  for (const auto& file : group) {
    const std::optional<FileState> state =
        file->source_settled() ? state_of(file->staged().fd()) : std::nullopt;
    if (state) rows.push_back({*state, file->source_identity(), file->staged().digest()});
  }
  context_.ledger.record(rows);
  for (const auto& file : group) {
    if (!file->comparing()) context_.observer.on_landed(file->target().name);
    context_.files.settle(file->id(), file->target().size,
                          file->comparing() ? Reply::SKIPPED : Reply::LANDED);
  }
  context_.files.send_replies();
}

}  // namespace fw
