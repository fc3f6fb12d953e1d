// framewired key add, list and remove. Each returns what to tell the user.
#pragma once

#include "server/settings/config.h"

namespace fw {

// Writes the key to NAME.key beside the settings.
std::string add_key(const std::filesystem::path& config_file, const std::string& name, NamedKey rights);
std::string remove_key(const std::filesystem::path& config_file, const std::string& name);
std::string list_keys(const std::filesystem::path& config_file);

}  // namespace fw
