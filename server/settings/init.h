// framewired init: a new service's folder, with its settings and a first key.
#pragma once

#include "server/settings/config.h"

namespace fw {

inline constexpr const char* kClientKeyFile = "client.key";

// The defaults leave a file with whoever made it.
struct Owner {
  uid_t user = static_cast<uid_t>(-1);
  gid_t group = static_cast<gid_t>(-1);
};

// What root writes in a state folder goes to the folder's owner, since the service runs as that user.
Owner owner_for_files_in(const std::filesystem::path& folder);

// Flushes it. Throws if anything has the name, even a link, so only a new file is ever given away.
Fd write_new(const std::filesystem::path& path, std::string_view text, mode_t mode, Owner owner);

// Each of `volumes` is NAME=PATH. Never replaces a file.
void initialise(Config config, const std::vector<std::string>& volumes);

}  // namespace fw
