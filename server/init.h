// framewired init: a new service's folder, with its settings and a first key.
#pragma once

#include "server/config.h"

namespace fw {

inline constexpr const char* kClientKeyFile = "client.key";

// Each of `volumes` is NAME=PATH. Never replaces a file.
void initialise(Config config, const std::vector<std::string>& volumes);

}  // namespace fw
