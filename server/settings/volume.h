// Opening a volume, and knowing that its storage is there and can be written.
#pragma once

#include "server/settings/config.h"

namespace fw {

// The mount point of the file system that holds `path`.
std::filesystem::path mount_point_of(const std::filesystem::path& path);

// Throws refused if the volume is missing or its storage is not mounted.
Fd open_volume(const std::string& name, const Volume& volume);

// Throws refused, with the cure, if nothing sent to `folder` could land. `root` is the open volume.
void require_writable(const std::string& name, const Volume& volume, int root, const std::string& folder);

// The volumes that cannot be opened, or that a key may write to and this process cannot. May hang in a disk.
std::vector<std::string> doubts_about_volumes(const Config& config);

}  // namespace fw
