#include "server/settings/volume.h"

#include <fcntl.h>
#include <mntent.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <functional>

namespace fw {
namespace {

namespace fs = std::filesystem;

// A folder bound onto itself, as systemd's ReadWritePaths makes, brings no storage and does not count.
bool is_mount_point(const fs::path& path) {
  struct statx found {};
  return state_of(AT_FDCWD, path.c_str(), 0).value_or(FileState{}).device !=
             state_of(AT_FDCWD, (path / "..").c_str(), 0).value_or(FileState{}).device &&
         statx(AT_FDCWD, path.c_str(), 0, 0, &found) == 0 &&
         (found.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
}

bool holds(const fs::path& folder, const fs::path& path) {
  const fs::path below = path.lexically_relative(folder);
  return !below.empty() && *below.begin() != "..";
}

std::vector<fs::path> mounts_in(const char* file, const std::function<bool(const mntent&)>& wanted) {
  std::vector<fs::path> mounts;
  const Handle<FILE, endmntent> table(setmntent(file, "re"));
  mntent entry{};
  for (std::array<char, 8192> line{};
       table && getmntent_r(table.get(), &entry, line.data(), line.size()) != nullptr;) {
    if (wanted(entry)) mounts.emplace_back(entry.mnt_dir);
  }
  return mounts;
}

// Covers a volume that was added by hand, or set up while its storage was away.
std::vector<fs::path> expected_mounts_above(const fs::path& path) {
  return mounts_in(_PATH_MNTTAB, [&](const mntent& entry) {
    return holds(entry.mnt_dir, path) && hasmntopt(&entry, "bind") == nullptr &&
           hasmntopt(&entry, "rbind") == nullptr;
  });
}

// EROFS, EACCES or 0. Any other trouble is for the write itself to report.
int obstacle_to_writing(int folder, const char* path = ".") {
  return faccessat(folder, path, W_OK | X_OK, AT_EACCESS) != 0 && (errno == EROFS || errno == EACCES) ? errno
                                                                                                      : 0;
}

bool has_writable_mount_below(const fs::path& folder) {
  const fs::path real = fs::weakly_canonical(folder);
  const auto writable = [&](const mntent& entry) {
    return entry.mnt_dir != real && holds(real, entry.mnt_dir) && hasmntopt(&entry, MNTOPT_RO) == nullptr;
  };
  return !mounts_in("/proc/self/mounts", writable).empty();
}

// A folder of our own counts, since it is read-only only because its source was. So does a tree that is too
// large to search.
bool may_have_writable_folder(const fs::path& top) {
  constexpr size_t kMostEntriesSearched = 20'000;
  const auto is_ours = [](const fs::path& folder) {
    struct stat found {};
    return obstacle_to_writing(AT_FDCWD, folder.c_str()) == 0 ||
           (stat(folder.c_str(), &found) == 0 && found.st_uid == geteuid());
  };
  if (is_ours(top)) return true;
  std::error_code error;
  fs::recursive_directory_iterator at(top, fs::directory_options::skip_permission_denied, error);
  for (size_t seen = 0; !error && at != fs::end(at); at.increment(error)) {
    if (++seen > kMostEntriesSearched) return true;
    if (!at->is_symlink(error) && at->is_directory(error) && is_ours(at->path())) return true;
  }
  return static_cast<bool>(error);
}

std::string user_name() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> text{};
  getpwuid_r(geteuid(), &entry, text.data(), text.size(), &found);
  return found != nullptr ? found->pw_name : std::to_string(geteuid());
}

Error unwritable(const std::string& name, const Volume& volume, const fs::path& folder, int cause) {
  const std::string what =
      fmt::format("the service cannot write in {}, of the volume '{}'", folder.native(), name);
  const std::string cure =
      cause == EROFS
          ? fmt::format(
                "unless the storage itself is read-only, add ReadWritePaths={} with 'systemctl edit "
                "framewired', and restart the service",
                volume.path.native())
          : fmt::format(
                "let the service's user, {}, write there; if you add it to a group, restart the service",
                user_name());
  return {Kind::refused, fmt::format("{}; {}", system_error(Kind::refused, what, cause).what(), cure)};
}

}  // namespace

fs::path mount_point_of(const fs::path& path) {
  fs::path above = fs::canonical(path);
  while (above.has_relative_path() && !is_mount_point(above)) above = above.parent_path();
  return above;
}

Fd open_volume(const std::string& name, const Volume& volume) {
  // Opening comes first, since it is what wakes an automounter.
  Fd root(open(volume.path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const int cause = errno;
  std::error_code missing;
  std::vector<fs::path> mounts = expected_mounts_above(fs::weakly_canonical(volume.path, missing));
  if (!volume.mount.empty()) mounts.push_back(volume.mount);
  for (const fs::path& mount : mounts) {
    if (mount.has_relative_path() && !is_mount_point(mount)) {
      fail(Kind::refused, "the storage of the volume '{}' is not mounted; mount {} on the service's host",
           name, mount.native());
    }
  }
  if (!root) {
    const bool hidden = cause == EACCES && holds("/home", volume.path);
    fail(Kind::refused, "{}; check its path in the service's {}, and that the service's user may open it{}",
         system_error(Kind::refused, fmt::format("the service cannot open the volume '{}'", name), cause)
             .what(),
         kConfigFile, hidden ? " (the systemd unit hides /home unless you give it ProtectHome=no)" : "");
  }
  return root;
}

void require_writable(const std::string& name, const Volume& volume, int root, const std::string& folder) {
  Fd nearest(openat(root, ".", O_PATH | O_CLOEXEC));
  fs::path path = volume.path;
  bool reached = true;
  for (const fs::path& part : fs::path(folder)) {
    Fd next(openat(nearest.get(), part.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    // The job has its own words for a link or a file in the way.
    if (!next && errno != ENOENT && errno != EACCES) return;
    reached = static_cast<bool>(next);
    if (!reached) break;
    nearest = std::move(next);
    path /= part;
  }
  const int cause = obstacle_to_writing(nearest.get());
  if (cause == 0) return;
  // All that the job brings may belong in folders further down.
  if (reached && (cause == EROFS ? has_writable_mount_below(path) : may_have_writable_folder(path))) return;
  throw unwritable(name, volume, path, cause);
}

std::vector<std::string> doubts_about_volumes(const Config& config) {
  std::set<std::string> written;
  for (const auto& named : config.keys) written.insert(named.second.write.begin(), named.second.write.end());
  std::vector<std::string> doubts;
  for (const auto& [name, volume] : config.volumes) {
    try {
      const int cause = obstacle_to_writing(open_volume(name, volume).get());
      if (cause != 0 && written.contains(name)) throw unwritable(name, volume, volume.path, cause);
    } catch (const Error& error) {
      doubts.emplace_back(error.what());
    }
  }
  return doubts;
}

}  // namespace fw
