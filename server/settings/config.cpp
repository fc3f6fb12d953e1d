#include "server/settings/config.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "transport/socket.h"

namespace fw {

namespace fs = std::filesystem;

uint64_t default_memory_budget() {
  const uint64_t host = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return std::clamp<uint64_t>(host / 4, kLeastMemory, 4'000'000'000);
}

// With no address the web server would take every one, and tell the whole network of keys and volumes.
void require_metrics_address(const std::string& text) {
  const size_t colon = text.rfind(':');
  uint16_t port = 0;
  const bool has_port = colon != std::string::npos && colon > 0 &&
                        *std::from_chars(&text[colon + 1], text.data() + text.size(), port).ptr == '\0';
  if (text != "off" && (!has_port || port == 0))
    fail(Kind::usage, "metrics must be ADDRESS:PORT, such as \"127.0.0.1:9424\", or \"off\"");
}

// Names appear in addresses and in metric labels.
void require_label(const std::string& name) {
  constexpr size_t kMostLabelBytes = 64;
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  if (is_plain_name(name) && name.size() <= kMostLabelBytes && std::all_of(name.begin(), name.end(), allowed))
    return;
  fail(Kind::usage, "'{}' cannot name a volume or a key: use up to {} letters, digits, '.', '-' and '_'",
       name, kMostLabelBytes);
}

void Config::validate() const {
  require_metrics_address(metrics);
  std::map<Secret, std::string> holders;
  for (const auto& [name, named] : keys) {
    require_label(name);
    // Removing one of the two would revoke nothing.
    if (const auto [first, is_new] = holders.emplace(named.key.secret, name); !is_new)
      fail(Kind::usage, "the keys '{}' and '{}' have the same secret; remove one from {}", first->second,
           name, kKeysFile);
  }
  for (const auto& [name, volume] : volumes) {
    require_label(name);
    std::error_code unreachable;
    const fs::path inside =
        fs::weakly_canonical(folder).lexically_relative(fs::weakly_canonical(volume.path, unreachable));
    if (!unreachable && !inside.empty() && *inside.begin() != "..") {
      fail(Kind::usage, "{} is inside the volume '{}', where clients could reach the keys; keep it elsewhere",
           folder.native(), name);
    }
  }
  try {
    Address::resolve(listen, port);
  } catch (const Error& error) {
    fail(Kind::usage, "the address to listen on is wrong: {}", error.what());
  }
}

std::vector<std::string> Config::doubts() const {
  std::vector<std::string> found;
  for (const auto& [name, key] : keys) {
    std::set<std::string> named = key.read;
    named.insert(key.write.begin(), key.write.end());
    for (const std::string& volume : named) {
      if (!volumes.contains(volume))
        found.push_back(fmt::format("the key '{}' names '{}', which is not a volume", name, volume));
    }
  }
  for (const auto& [name, volume] : volumes) {
    if (!volume.on_complete.empty() && access(volume.on_complete[0].c_str(), X_OK) != 0)
      found.emplace_back(
          system_error(Kind::usage, fmt::format("the volume '{}' cannot run {}", name, volume.on_complete[0]))
              .what());
  }
  if (volumes.empty()) found.emplace_back("there are no volumes; add a [volumes.NAME] table with a path");
  return found;
}

std::set<std::string> Config::volumes_of(const NamedKey& key) const {
  std::set<std::string> names;
  for (const auto& volume : volumes) {
    if (key.read.contains(volume.first) || key.write.contains(volume.first)) names.insert(volume.first);
  }
  return names;
}

}  // namespace fw
