#include "storage/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/random.h"
#include "base/text.h"

namespace fw {
namespace {

constexpr std::string_view kHiddenPrefix = ".fw-";
constexpr std::string_view kHiddenSuffix = ".part";
constexpr size_t kHiddenDigits = 2 * sizeof(Digest);

std::string hidden_name(const Digest& digits) {
  return fmt::format("{}{}{}", kHiddenPrefix, to_hex(digits), kHiddenSuffix);
}

[[noreturn]] void fail_to_name() {
  if (errno != EEXIST) throw system_error(Kind::write_failed, "cannot give the file its name");
  fail(Kind::conflict,
       "another file took this name during the job, or the volume does not tell it from a similar name");
}

}  // namespace

int apply(int fd, const Attributes& attributes) {
  int error = 0;
  if (attributes.group && fchown(fd, -1, *attributes.group) != 0) error = errno;
  if (fchmod(fd, attributes.mode) != 0) error = errno;
  const std::array<timespec, 2> times{
      {{0, UTIME_OMIT}, {attributes.mtime.seconds, attributes.mtime.nanoseconds}}};
  if (futimens(fd, times.data()) != 0) error = errno;
  return error;
}

std::string hidden_name_for(std::string_view name) {
  return hidden_name(digest_of(name));
}

std::string random_hidden_name() {
  Digest digits{};
  fill_random(digits);
  return hidden_name(digits);
}

bool is_hidden_name(std::string_view name) {
  return name.starts_with(kHiddenPrefix) && name.ends_with(kHiddenSuffix) &&
         name.size() == kHiddenPrefix.size() + kHiddenDigits + kHiddenSuffix.size() &&
         name.find_first_not_of("0123456789abcdef", kHiddenPrefix.size()) ==
             kHiddenPrefix.size() + kHiddenDigits;
}

std::vector<std::string> list_names(int folder, Kind kind) {
  Fd own(check(openat(folder, ".", O_RDONLY | O_CLOEXEC), kind, "cannot list the folder"));
  const Handle<DIR, closedir> listing(fdopendir(own.get()));
  if (!listing) throw system_error(kind, "cannot list the folder");
  own.release();
  std::vector<std::string> names;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(listing.get());
    if (entry == nullptr && errno != 0) throw system_error(kind, "cannot list the folder");
    if (entry == nullptr) return names;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
}

std::optional<FileState> Folder::find(const std::string& name) const {
  std::optional<FileState> found = state_of(fd(), name.c_str(), AT_SYMLINK_NOFOLLOW);
  if (!found && errno != ENOENT) throw system_error(Kind::write_failed, "cannot look in the destination");
  return found;
}

bool Folder::has_exactly(const std::string& name) {
  std::call_once(listed_, [this] {
    listing_ = list_names(fd(), Kind::write_failed);
    std::sort(listing_.begin(), listing_.end());
  });
  return std::binary_search(listing_.begin(), listing_.end(), name);
}

bool Folder::claim(int file, const std::string& hidden_name) const {
  return flock(file, LOCK_EX | LOCK_NB) == 0 && names(file, hidden_name);
}

bool Folder::names(int file, const std::string& name) const {
  const std::optional<FileState> named = state_of(fd(), name.c_str(), AT_SYMLINK_NOFOLLOW);
  const std::optional<FileState> opened = state_of(file);
  return named && opened && S_ISREG(opened->mode) && named->same_file(*opened);
}

void Folder::remove_if_abandoned(const std::string& hidden_name) const {
  // NFS locks only files that are open for writing, but the file may already have a read-only mode.
  for (const int access : {O_RDWR, O_RDONLY}) {
    const Fd file(openat(fd(), hidden_name.c_str(), access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file) continue;
    if (claim(file.get(), hidden_name)) unlinkat(fd(), hidden_name.c_str(), 0);
    return;
  }
}

void Folder::remove_all_abandoned() const {
  for (const std::string& name : list_names(fd(), Kind::write_failed)) {
    if (is_hidden_name(name)) remove_if_abandoned(name);
  }
}

void Folder::rename(const std::string& from, const std::string& to, bool replace) const {
  if (renameat2(fd(), from.c_str(), fd(), to.c_str(), replace ? 0 : RENAME_NOREPLACE) == 0) return;
  if (replace || (errno != EINVAL && errno != ENOSYS)) fail_to_name();
  // NFS takes no rename flags, but a link also fails if the name is taken.
  if (linkat(fd(), from.c_str(), fd(), to.c_str(), 0) == 0) {
    unlinkat(fd(), from.c_str(), 0);
    return;
  }
  if (errno != EPERM && errno != EOPNOTSUPP && errno != ENOSYS) fail_to_name();
  // With no links either, all that is left is to look first.
  if (find(to)) {
    errno = EEXIST;
    fail_to_name();
  }
  if (renameat(fd(), from.c_str(), fd(), to.c_str()) != 0) fail_to_name();
}

Fd Folder::create_nameless() {
  static const bool can_link = access("/proc/self/fd", X_OK) == 0;
  if (!can_link || !has_nameless_files_ || !file_system_.flushes_whole()) return {};
  Fd file(openat(fd(), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) has_nameless_files_ = false;
  return file;
}

void Folder::link(int nameless, const std::string& name) const {
  // The short way needs privilege before Linux 6.10.
  if (linkat(nameless, "", fd(), name.c_str(), AT_EMPTY_PATH) == 0) return;
  if (errno != ENOENT) fail_to_name();
  const std::string path = fmt::format("/proc/self/fd/{}", nameless);
  if (linkat(AT_FDCWD, path.c_str(), fd(), name.c_str(), AT_SYMLINK_FOLLOW) != 0) fail_to_name();
}

}  // namespace fw
