#include "server/settings/volume.h"

#include <fcntl.h>
#include <mntent.h>
#include <sys/stat.h>

#include <array>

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

// Covers a volume that was added by hand, or set up while its storage was away.
std::vector<fs::path> expected_mounts_above(const fs::path& path) {
  std::vector<fs::path> mounts;
  const Handle<FILE, endmntent> table(setmntent(_PATH_MNTTAB, "re"));
  mntent entry{};
  for (std::array<char, 8192> line{};
       table && getmntent_r(table.get(), &entry, line.data(), line.size()) != nullptr;) {
    const fs::path below = path.lexically_relative(entry.mnt_dir);
    if (!below.empty() && *below.begin() != ".." && hasmntopt(&entry, "bind") == nullptr &&
        hasmntopt(&entry, "rbind") == nullptr)
      mounts.emplace_back(entry.mnt_dir);
  }
  return mounts;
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
    fail(Kind::refused, "{}; check its path in the service's {}, and that the service's user may open it",
         system_error(Kind::refused, fmt::format("the service cannot open the volume '{}'", name), cause)
             .what(),
         kConfigFile);
  }
  return root;
}

}  // namespace fw
