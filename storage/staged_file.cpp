#include "storage/staged_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

namespace fw {
namespace {

// Smaller files go whole through the page cache, where one flush writes many of them in few requests.
constexpr uint64_t kDirectFromBytes = 2 * kBlockBytes;
constexpr uint32_t kDirtyExtents = 32;

// Direct I/O writes whole blocks. Padding the last one and cutting the file afterwards would make the kernel
// read that block back, so the tail goes through the page cache instead.
uint64_t tail_offset(uint64_t file_bytes) {
  return file_bytes < kDirectFromBytes ? 0 : file_bytes - file_bytes % kBlockBytes;
}

bool is_zero(ConstBytes block) {
  static constexpr std::array<uint8_t, kBlockBytes> kZeros{};
  return std::memcmp(block.data(), kZeros.data(), block.size()) == 0;
}

uint32_t data_end(int fd, uint64_t file_bytes) {
  for (uint32_t end = 0;;) {
    const auto [next_begin, next_end] = next_data(fd, file_bytes, end);
    if (next_begin == next_end) return end;
    end = next_end;
  }
}

}  // namespace

StagedFile::StagedFile(const Target& target, Stage stage, Fd fd, std::string hidden_name)
    : target_(target), stage_(stage), fd_(std::move(fd)), hidden_name_(std::move(hidden_name)) {
  direct_ = tail_offset(target.size) > 0 && use_direct_io(fd_.get(), true);
}

StagedFile::~StagedFile() {
  if (hidden_name_.empty() || keep_ || !target_.folder->names(fd(), hidden_name_)) return;
  unlinkat(target_.folder->fd(), hidden_name_.c_str(), 0);
}

std::unique_ptr<StagedFile> StagedFile::create(const Target& target) {
  Folder& folder = *target.folder;
  std::unique_ptr<StagedFile> file;
  // A file with no name leaves nothing behind, and changes the folder once instead of three times.
  if (Fd nameless = target.size < kResumableBytes && !target.replace ? folder.create_nameless() : Fd()) {
    file.reset(new StagedFile(target, Stage::nameless, std::move(nameless)));
  }
  std::string name = file ? "" : hidden_name_for(target.name);
  for (int tries = 0; !file; ++tries) {
    Fd fd(openat(folder.fd(), name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!fd && (errno != EEXIST || tries > 3))
      throw system_error(Kind::write_failed, "cannot create the file");
    // On a volume with no locks nobody can claim the file, so nobody can take it from us either.
    if (fd && (folder.claim(fd.get(), name) || (errno != EWOULDBLOCK && folder.names(fd.get(), name)))) {
      file.reset(new StagedFile(target, Stage::hidden, std::move(fd), name));
    } else if (tries == 0) {
      folder.remove_if_abandoned(name);
    } else {
      name = random_hidden_name();  // A live job is sending the same file.
    }
  }
  file->digests_.assign(extent_count(target.size), kHole);
  file->reserve();
  return file;
}

std::unique_ptr<StagedFile> StagedFile::resume(const Target& target, const std::stop_token& stop,
                                               const std::function<void(uint32_t)>& on_found) {
  const std::string name = hidden_name_for(target.name);
  Fd fd(openat(target.folder->fd(), name.c_str(), O_RDWR | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC));
  if (!fd || !target.folder->claim(fd.get(), name)) return nullptr;
  const std::optional<FileState> state = state_of(fd.get());
  std::unique_ptr<StagedFile> file(new StagedFile(target, Stage::hidden, std::move(fd), name));
  // A second link is a landed file's, from a publish() that was cut short.
  if (!state || state->size != target.size || state->links != 1) return nullptr;
  // Only what is on the disk counts, and a write that failed in the background must show here.
  if (fdatasync(file->fd()) != 0) return nullptr;
  on_found(data_end(file->fd(), target.size));
  try {
    file->digests_ = digest_extents(file->fd(), target.size, stop);
  } catch (const Error& error) {
    file->keep_ = error.kind() == Kind::interrupted;
    return nullptr;
  }
  file->reserve();
  return file;
}

std::unique_ptr<StagedFile> StagedFile::existing(const Target& target, const std::stop_token& stop) {
  Fd fd(openat(target.folder->fd(), target.name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  const std::optional<FileState> state = fd ? state_of(fd.get()) : std::nullopt;
  if (!state) throw system_error(Kind::unreadable, "cannot open");
  if (!S_ISREG(state->mode) || state->size != target.size) fail(Kind::changed, "it changed during the job");
  fcntl(fd.get(), F_SETFL, 0);
  std::unique_ptr<StagedFile> file(new StagedFile(target, Stage::existing, std::move(fd)));
  file->examined_ = *state;
  file->digests_ = digest_extents(file->fd(), target.size, stop);
  return file;
}

// Writes within a file's size overlap; those that extend it run one at a time.
void StagedFile::reserve() {
  const auto size = static_cast<off_t>(target_.size);
  if (tail_offset(size) == 0 && !target_.sparse) return;
  if (target_.sparse || fallocate(fd(), 0, 0, size) != 0) {
    if (!target_.sparse && errno != EOPNOTSUPP && errno != ENOSYS && errno != EINVAL) {
      throw system_error(Kind::write_failed, "cannot reserve space");
    }
    check(ftruncate(fd(), size), Kind::write_failed, "cannot set the size");
  }
  keep_ = target_.size >= kResumableBytes;
}

std::vector<DiskRequest> StagedFile::place(uint32_t extent, Bytes bytes, const Digest& digest) {
  const bool onto_hole = std::exchange(digests_.at(extent), digest) == kHole;
  const uint64_t offset = extent_offset(extent);
  if (extent + 1 == digests_.size()) {
    const Bytes tail = bytes.subspan(tail_offset(target_.size) - offset);
    tail_.assign(tail.begin(), tail.end());
    bytes = bytes.first(bytes.size() - tail.size());
  }
  std::vector<DiskRequest> writes;
  const auto write = [&](size_t from, size_t to) {
    if (from < to) writes.push_back(DiskRequest::write(fd(), bytes.subspan(from, to - from), offset + from));
  };
  size_t start = 0;
  for (size_t at = 0; target_.sparse && onto_hole && at < bytes.size(); at += kBlockBytes) {
    if (is_zero(bytes.subspan(at, kBlockBytes))) write(std::exchange(start, at + kBlockBytes), at);
  }
  write(start, bytes.size());
  return writes;
}

void StagedFile::write_behind(uint32_t extent) const {
  sync_file_range(fd(), static_cast<off_t>(extent_offset(extent)), kExtentBytes, SYNC_FILE_RANGE_WRITE);
  if (extent < kDirtyExtents) return;
  // Waiting collects the write's error, which the final flush would then not report.
  const auto behind = static_cast<off_t>(extent_offset(extent - kDirtyExtents));
  if (sync_file_range(fd(), behind, kExtentBytes, SYNC_FILE_RANGE_WAIT_BEFORE) != 0 && errno != ENOSYS) {
    throw system_error(Kind::write_failed, "cannot write");
  }
}

int StagedFile::finish() {
  if (stage_ == Stage::existing) {
    const std::optional<FileState> now = target_.folder->find(target_.name);
    if (!now || !now->unchanged_since(examined_))
      fail(Kind::conflict, "the existing file changed while it was compared");
    const bool as_wanted =
        (now->mode & ALLPERMS) == target_.attributes.mode && now->mtime == target_.attributes.mtime;
    if (as_wanted) return 0;
  }
  if (!tail_.empty()) {
    if (direct_) fcntl(fd(), F_SETFL, 0);
    if (const int error = DiskRequest::write(fd(), tail_, tail_offset(target_.size)).run()) {
      throw system_error(Kind::write_failed, "cannot write", error);
    }
    tail_ = std::vector<uint8_t>();
  }
  return apply(fd(), target_.attributes);
}

void StagedFile::read_back(const std::stop_token& stop) const {
  if (stage_ == Stage::existing) return;
  posix_fadvise(fd(), 0, 0, POSIX_FADV_DONTNEED);
  use_direct_io(fd(), true);
  if (file_digest(digest_extents(fd(), target_.size, stop), target_.size) != digest()) {
    fail(Kind::mismatch, "the disk returned other bytes than were written; check the destination's storage");
  }
}

void StagedFile::publish() {
  if (stage_ == Stage::nameless) target_.folder->link(fd(), target_.name);
  if (stage_ != Stage::hidden) return;
  if (!target_.folder->names(fd(), hidden_name_))
    fail(Kind::write_failed, "its hidden file was removed during the job");
  target_.folder->rename(hidden_name_, target_.name, target_.replace);
  hidden_name_.clear();
}

}  // namespace fw
