// Opening a volume, and knowing that its storage is there.
#pragma once

#include "server/settings/config.h"

namespace fw {

// The mount point of the file system that holds `path`.
std::filesystem::path mount_point_of(const std::filesystem::path& path);

// Throws refused if the volume is missing or its storage is not mounted.
Fd open_volume(const std::string& name, const Volume& volume);

}  // namespace fw
