// The service's settings and keys. Both files, and the ledger, live in one folder.
#pragma once

#include <filesystem>
#include <map>
#include <set>

#include "storage/destination.h"
#include "transport/key.h"

namespace fw {

inline constexpr const char* kConfigFile = "framewired.toml";
inline constexpr const char* kKeysFile = "keys.toml";
inline constexpr const char* kLedgerFile = "ledger.db";

struct Volume {
  std::filesystem::path path;
  std::filesystem::path mount;  // Must be a mount point whenever the volume is used. May be empty.
  Ownership ownership;
};

struct NamedKey {
  Key key;
  std::set<std::string> read;
  std::set<std::string> write;
};

struct Config {
  // Throws usage, naming the file and the line.
  static Config load(const std::filesystem::path& file);

  // Throws usage for what no service could run with.
  void validate() const;

  std::string settings_text() const;
  std::string keys_text() const;

  std::filesystem::path folder;
  std::string listen = "::";
  uint16_t port = 7424;
  std::string metrics = "127.0.0.1:9424";
  bool allow_unencrypted = false;
  std::map<std::string, Volume> volumes;
  std::map<std::string, NamedKey> keys;
};

}  // namespace fw
