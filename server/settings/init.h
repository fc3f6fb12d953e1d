// framewired init: a new service's folder, with its settings and a first key.
#pragma once

#include "server/settings/config.h"

namespace fw {

inline constexpr const char* kClientKeyFile = "client.key";

// Flushes it. Throws if the file exists.
Fd write_new(const std::filesystem::path& path, std::string_view text, mode_t mode);

// Each of `volumes` is NAME=PATH. Never replaces a file.
void initialise(Config config, const std::vector<std::string>& volumes);

}  // namespace fw
