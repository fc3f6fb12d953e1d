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
inline constexpr const char* kHistoryFile = "jobs.db";

struct Volume {
  std::filesystem::path path;
  std::filesystem::path mount;  // Must be a mount point whenever the volume is used. May be empty.
  Ownership ownership;
  std::vector<std::string> on_complete;  // A program and its arguments.
  std::chrono::seconds on_complete_limit{3600};
};

inline constexpr uint64_t kLeastMemory = 16'000'000;

// Each throws usage, saying what is allowed.
void require_label(const std::string& name);
void require_metrics_address(const std::string& text);

// A quarter of the host's memory, up to 4 GB.
uint64_t default_memory_budget();

struct Limits {
  uint64_t memory = default_memory_budget();  // For all jobs' buffers.
  size_t jobs = 64;
  uint64_t bytes_a_second = 0;     // 0 is no cap.
  std::chrono::seconds stall{10};  // How long a job may stand still while others wait.
  std::chrono::seconds drain{60};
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

  // What is allowed but probably not meant.
  std::vector<std::string> doubts() const;

  // Those on which the key has any right.
  std::set<std::string> volumes_of(const NamedKey& key) const;

  std::string settings_text() const;
  std::string keys_text() const;

  std::filesystem::path folder;
  std::string listen = "::";
  uint16_t port = 7424;
  std::string metrics = "127.0.0.1:9424";
  bool allow_unencrypted = false;
  uint8_t traffic_class = 0;
  size_t job_history = 10'000;
  Limits limits;
  std::map<std::string, Volume> volumes;
  std::map<std::string, NamedKey> keys;
};

}  // namespace fw
