#include "storage/destination.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace fw {
namespace {

constexpr uint32_t kPermissionBits = 0777;
constexpr size_t kFoldersOpenAtOnce = 64;

// Adding one frame must not cost a listing of 170,000, so the size of folder that is searched for abandoned
// work grows with the job. The job's own leftovers are also met by name.
constexpr uint64_t kAlwaysSweptBytes = 1 << 20;
constexpr uint64_t kSweptBytesPerFile = 1024;

}  // namespace

bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= kMostNameBytes && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/\0", 2)) == std::string_view::npos && !is_hidden_name(name);
}

bool is_plain_path(std::string_view path) {
  if (path.empty()) return true;
  if (path.size() > kMostPathBytes) return false;
  for (size_t slash = 0; (slash = path.find('/')) != std::string_view::npos; path.remove_prefix(slash + 1)) {
    if (!is_plain_name(path.substr(0, slash))) return false;
  }
  return is_plain_name(path);
}

std::string join_path(std::string_view folder, std::string_view name) {
  const bool needs_slash = !folder.empty() && !name.empty() && !folder.ends_with('/');
  return std::string(folder).append(needs_slash ? "/" : "").append(name);
}

std::pair<std::string, std::string> split_path(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return {"", std::string(path)};
  return {std::string(path.substr(0, slash)), std::string(path.substr(slash + 1))};
}

bool link_stays_inside(std::string_view folder, std::string_view target) {
  if (target.empty() || target.starts_with('/') || target.find('\0') != std::string_view::npos) return false;
  auto may_climb = folder.empty() ? 0 : std::count(folder.begin(), folder.end(), '/') + 1;
  for (const std::filesystem::path& part : std::filesystem::path(target)) {
    if (part == ".") continue;
    if (part != "..") {
      may_climb = 0;
    } else if (--may_climb < 0) {
      return false;
    }
  }
  return true;
}

Destination::Destination(Fd root, std::string root_path, std::string base, const Ownership& ownership)
    : root_(std::move(root)),
      root_path_(std::move(root_path)),
      base_(std::move(base)),
      ownership_(ownership) {}

Attributes Destination::file_attributes(uint32_t mode, Timestamp mtime) const {
  return {ownership_.file_mode.value_or(mode) & kPermissionBits, mtime, ownership_.group};
}

uint64_t Destination::free_bytes() {
  for (std::string rooted = base_;; rooted = split_path(rooted).first) {
    const std::shared_ptr<Folder> folder = open(rooted, false);
    if (!folder && !rooted.empty()) continue;
    struct statvfs space {};
    // Some FUSE file systems report no size at all.
    if (!folder || fstatvfs(folder->fd(), &space) != 0 || space.f_blocks == 0) return UINT64_MAX;
    return uint64_t{space.f_bavail} * space.f_frsize;
  }
}

std::shared_ptr<Folder> Destination::find(const std::string& path) {
  return open(join_path(base_, path), false);
}

std::shared_ptr<Folder> Destination::make(const std::string& path) {
  return visit(join_path(base_, path), kPermissionBits);
}

std::shared_ptr<Folder> Destination::mirror(const std::string& path, uint32_t mode, Timestamp mtime) {
  const std::string rooted = join_path(base_, path);
  std::shared_ptr<Folder> folder = visit(rooted, mode & kPermissionBits);
  const uint32_t now = state_of(folder->fd()).value_or(FileState{}).mode;
  // An earlier job may have left it read-only, as its source was.
  if ((now & S_IRWXU) != S_IRWXU) fchmod(folder->fd(), now | S_IRWXU);
  // A facility's set-group-id bit is inherited from the parent, and must survive.
  const uint32_t last = ownership_.folder_mode.value_or(mode & kPermissionBits) | (now & S_ISGID);
  visited_[rooted].attributes = Attributes{last, mtime, ownership_.group};
  return folder;
}

std::shared_ptr<Folder> Destination::open(const std::string& rooted, bool fresh) {
  open_how how{.flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
  const char* path = rooted.empty() ? "." : rooted.c_str();
  Fd fd(static_cast<int>(syscall(SYS_openat2, root_.get(), path, &how, sizeof how)));
  if (!fd && errno == ENOENT) return nullptr;
  if (!fd && errno == ELOOP)
    fail(Kind::conflict, "'{}' leads through a link in the destination; name the real folder", rooted);
  if (!fd && errno == ENOTDIR)
    fail(Kind::conflict, "a file in the destination is in the way of the folder '{}'", rooted);
  const std::optional<FileState> state = fd ? state_of(fd.get(), "", AT_EMPTY_PATH) : std::nullopt;
  if (!state) throw system_error(Kind::write_failed, fmt::format("cannot open the folder '{}'", rooted));
  const std::lock_guard lock(mutex_);
  const FileSystem& file_system = file_systems_.try_emplace(state->device, fd.get()).first->second;
  return std::make_shared<Folder>(std::move(fd), file_system, fresh);
}

// Sources are offered depth first, so the parent is nearly always in `ancestry_`.
std::shared_ptr<Folder> Destination::visit(const std::string& rooted, uint32_t mode) {
  for (; !ancestry_.empty(); ancestry_.pop_back()) {
    const std::string& known = ancestry_.back().first;
    if (known == rooted) return ancestry_.back().second;
    if (known.empty() || (rooted.starts_with(known) && rooted[known.size()] == '/')) break;
  }
  const auto seen = visited_.find(rooted);
  const bool fresh = seen != visited_.end() ? seen->second.fresh : !rooted.empty() && create(rooted, mode);
  std::shared_ptr<Folder> folder = open(rooted, fresh);
  if (!folder) fail(Kind::write_failed, "the folder '{}' was removed during the job", rooted);
  if (seen == visited_.end()) {
    const FileState state = state_of(folder->fd()).value_or(FileState{});
    if (!inodes_.emplace(state.device, state.inode).second) {
      fail(Kind::conflict, "the volume does not tell the folder '{}' from a similar name; rename one",
           rooted);
    }
    visited_[rooted] = {fresh, state};
    if (fresh && ownership_.group) std::ignore = fchown(folder->fd(), -1, *ownership_.group);
    if (fresh && ownership_.folder_mode) fchmod(folder->fd(), *ownership_.folder_mode | S_IRWXU);
  }
  ancestry_.emplace_back(rooted, folder);
  return folder;
}

// Returns false if the folder was there already.
bool Destination::create(const std::string& rooted, uint32_t mode) {
  const auto [parent_path, name] = split_path(rooted);
  const std::shared_ptr<Folder> parent = visit(parent_path, kPermissionBits);
  const bool made = mkdirat(parent->fd(), name.c_str(), mode | S_IRWXU) == 0;
  if (const int cause = errno; !made && cause != EEXIST && !parent->find(name)) {
    throw system_error(Kind::write_failed, fmt::format("cannot make the folder '{}'", rooted), cause);
  }
  // Even a folder that exists may have been left unflushed by a job that was killed.
  const std::lock_guard lock(mutex_);
  unflushed_parents_.insert(parent_path);
  return made;
}

void Destination::flush_each(const std::vector<std::string>& rooted, WorkPool& pool,
                             const std::function<void(const std::string&, Folder&)>& first) {
  for (size_t start = 0; start < rooted.size(); start += kFoldersOpenAtOnce) {
    std::vector<std::shared_ptr<Folder>> folders;
    std::vector<Flush> flushes;
    for (size_t index = start; index < std::min(rooted.size(), start + kFoldersOpenAtOnce); ++index) {
      const std::shared_ptr<Folder>& folder = folders.emplace_back(open(rooted[index], false));
      if (!folder) fail(Kind::write_failed, "the folder '{}' was removed during the job", rooted[index]);
      if (first) first(rooted[index], *folder);
      flushes.push_back({folder->fd(), &folder->file_system()});
    }
    flush_all(flushes, pool);
    for (size_t index = 0; index < flushes.size(); ++index) {
      if (flushes[index].error == 0) continue;
      const std::string what = fmt::format("cannot flush the folder '{}'", rooted[start + index]);
      throw system_error(Kind::write_failed, what, flushes[index].error);
    }
  }
}

void Destination::flush_parents(WorkPool& pool) {
  std::unique_lock lock(mutex_);
  const std::set<std::string> parents = std::exchange(unflushed_parents_, {});
  lock.unlock();
  flush_each({parents.begin(), parents.end()}, pool, nullptr);
}

int Destination::finish(uint64_t job_files, bool shared, WorkPool& pool) {
  const std::optional<FileState> named = state_of(AT_FDCWD, root_path_.c_str(), 0);
  if (!named || !named->same_file(state_of(root_.get()).value_or(FileState{})))
    fail(Kind::write_failed, "the destination was moved, replaced or unmounted during the job");
  flush_parents(pool);
  // Children come first, since a parent's mode may shut us out of them.
  std::vector<std::string> paths;
  for (auto at = visited_.rbegin(); at != visited_.rend() && at->first.size() >= base_.size(); ++at) {
    paths.push_back(at->first);
  }
  int refused = 0;
  flush_each(paths, pool, [&](const std::string& rooted, Folder& folder) {
    Visit& visit = visited_.at(rooted);
    const FileState now = state_of(folder.fd()).value_or(FileState{});
    if (!now.same_file(visit.state))
      fail(Kind::write_failed, "the folder '{}' was moved or replaced during the job", rooted);
    const uint64_t listing_bytes = visit.fresh ? UINT64_MAX : now.size;
    if (!shared && listing_bytes <= kAlwaysSweptBytes + job_files * kSweptBytesPerFile)
      folder.remove_all_abandoned();
    if (!visit.attributes) return;
    if (shared) visit.attributes->mode |= S_IRWXU;
    if (const int error = apply(folder.fd(), *visit.attributes)) refused = error;
  });
  return refused;
}

}  // namespace fw
