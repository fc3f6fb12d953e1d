// The settings and the keys as TOML.
#include <grp.h>
#include <toml++/toml.h>

#include <charconv>
#include <fstream>
#include <sstream>

#include "base/units.h"
#include "server/settings/config.h"
#include "transport/socket.h"

namespace fw {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kWeekSeconds = 7 * 24 * 3600;

[[noreturn]] void complain(const toml::source_region& where, std::string_view text) {
  fail(Kind::usage, "{}:{}: {}", where.path ? *where.path : "", where.begin.line, text);
}

// Gives an error of `work` the place of the setting that caused it.
template <typename Work>
auto at(const toml::source_region& where, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    complain(where, error.what());
  }
}

toml::table parse(const fs::path& file) {
  if (std::error_code absent; fs::is_directory(file, absent))
    fail(Kind::usage, "{} is a folder; name the file {} in it", file.native(), kConfigFile);
  std::ifstream stream(file, std::ios::binary);
  if (!stream) {
    const char* cure =
        errno == EACCES ? "run this as the service's user, or with sudo"
                        : "'framewired init' makes the settings and keys, and --config says where they are";
    fail(Kind::usage, "{}; {}", system_error(Kind::usage, "cannot read " + file.native()).what(), cure);
  }
  try {
    return toml::parse(stream, file.native());
  } catch (const toml::parse_error& error) {
    complain(error.source(), error.description());
  }
}

template <typename Value>
Value value_of(const toml::node& node, std::string_view kind) {
  const std::optional<Value> value = node.value_exact<Value>();
  if (!value) complain(node.source(), fmt::format("this must be {}", kind));
  return *value;
}

std::string text_of(const toml::node& node) {
  return value_of<std::string>(node, "text in quotes");
}

int64_t number_of(const toml::node& node, int64_t least, int64_t most) {
  const std::string kind = fmt::format("a whole number from {} to {}, without quotes", least, most);
  const auto number = value_of<int64_t>(node, kind);
  if (number < least || number > most) complain(node.source(), "this must be " + kind);
  return number;
}

std::chrono::seconds seconds_of(const toml::node& node, int64_t least) {
  return std::chrono::seconds(number_of(node, least, kWeekSeconds));
}

uint64_t bytes_of(const toml::node& node, uint64_t (*parse_text)(std::string_view)) {
  const std::string text = node.is_integer()
                               ? std::to_string(node.value_or(int64_t{}))
                               : value_of<std::string>(node, "a size in quotes, such as \"200M\"");
  return at(node.source(), [&] { return parse_text(text); });
}

uint64_t memory_of(const toml::node& node) {
  const uint64_t bytes = bytes_of(node, parse_bytes);
  if (bytes < kLeastMemory) complain(node.source(), "this must be \"16M\" or more");
  return bytes;
}

fs::path path_of(const toml::node& node) {
  fs::path path = text_of(node);
  if (!path.is_absolute()) complain(node.source(), "this must be a path that starts with /");
  return path;
}

std::string host_of(const toml::node& node) {
  std::string host = text_of(node);
  at(node.source(), [&] { return Address::resolve(host, 0); });
  return host;
}

std::string metrics_address_of(const toml::node& node) {
  std::string text = text_of(node);
  at(node.source(), [&] { require_metrics_address(text); });
  return text;
}

std::vector<std::string> command_of(const toml::node& node) {
  if (!node.is_array() || node.as_array()->empty())
    complain(node.source(),
             "no shell runs this, so it must be a list, such as [\"/usr/local/bin/ingest\", \"--now\"]");
  path_of(node.as_array()->front());
  std::vector<std::string> words;
  for (const toml::node& word : *node.as_array()) words.push_back(text_of(word));
  return words;
}

const toml::table& table_of(const toml::node& node) {
  if (!node.is_table()) complain(node.source(), "this must be a table, such as [volumes.NAME]");
  return *node.as_table();
}

uint32_t mode_of(const toml::node& node) {
  constexpr std::string_view kKind = "an octal mode in quotes, such as \"0664\"";
  const auto text = value_of<std::string>(node, kKind);
  uint32_t mode = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mode, 8);
  if (error != std::errc() || *end != '\0' || mode > 07777)
    complain(node.source(), fmt::format("this must be {}", kKind));
  return mode;
}

gid_t group_of(const toml::node& node) {
  if (node.is_integer()) return number_of(node, 0, UINT32_MAX - 1);
  const group* found = getgrnam(text_of(node).c_str());
  if (found == nullptr) complain(node.source(), "this host has no such group");
  return found->gr_gid;
}

std::set<std::string> names_of(const toml::node& node) {
  if (!node.is_array()) complain(node.source(), "this must be a list of volume names");
  std::set<std::string> names;
  for (const toml::node& name : *node.as_array()) names.insert(text_of(name));
  return names;
}

// Gives each setting of a table to its reader. A misspelt one must not pass in silence.
void read_settings(const toml::table& table,
                   const std::map<std::string_view, std::function<void(const toml::node&)>>& readers) {
  for (const auto& [name, node] : table) {
    const auto reader = readers.find(name.str());
    if (reader == readers.end()) {
      std::string known;
      for (const auto& entry : readers) known += fmt::format("{}{}", known.empty() ? "" : ", ", entry.first);
      const char* hint =
          readers.contains("path") ? " (the service's own settings go above the first [volumes] table)" : "";
      complain(name.source(),
               fmt::format("unknown setting '{}'; here there are: {}{}", name.str(), known, hint));
    }
    reader->second(node);
  }
}

Volume volume_of(const toml::node& table) {
  Volume volume;
  read_settings(table_of(table),
                {{"path", [&](auto& node) { volume.path = path_of(node); }},
                 {"mount", [&](auto& node) { volume.mount = path_of(node); }},
                 {"on_complete", [&](auto& node) { volume.on_complete = command_of(node); }},
                 {"on_complete_seconds", [&](auto& node) { volume.on_complete_limit = seconds_of(node, 1); }},
                 {"group", [&](auto& node) { volume.ownership.group = group_of(node); }},
                 {"file_mode", [&](auto& node) { volume.ownership.file_mode = mode_of(node); }},
                 {"folder_mode", [&](auto& node) { volume.ownership.folder_mode = mode_of(node); }}});
  if (!volume.path.is_absolute()) complain(table.source(), "a volume needs a path that starts with /");
  return volume;
}

NamedKey key_of(const toml::node& table) {
  NamedKey named;
  std::optional<Key> key;
  read_settings(table_of(table), {{"secret", [&](auto& node) { key = Key::parse(text_of(node)); }},
                                  {"read", [&](auto& node) { named.read = names_of(node); }},
                                  {"write", [&](auto& node) { named.write = names_of(node); }}});
  if (!key) complain(table.source(), "a key needs a secret, as 'framewired' wrote it");
  named.key = *key;
  return named;
}

template <typename Value>
void read_named(const toml::node& node, std::map<std::string, Value>& into,
                Value (*read)(const toml::node&)) {
  for (const auto& [name, table] : table_of(node)) {
    const std::string label(name.str());
    at(name.source(), [&] { require_label(label); });
    into.emplace(label, read(table));
  }
}

std::string quoted(const std::string& text) {
  std::ostringstream out;
  out << toml::toml_formatter(toml::value(text), toml::format_flags::allow_unicode_strings);
  return out.str();
}

std::string listed(const std::set<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + fw::quoted(name);
  return "[" + text + "]";
}

}  // namespace

Config Config::load(const fs::path& file) {
  Config config;
  config.folder = fs::absolute(file).parent_path();
  read_settings(
      parse(file),
      {{"listen", [&](auto& node) { config.listen = host_of(node); }},
       {"port", [&](auto& node) { config.port = number_of(node, 1, UINT16_MAX - 1); }},
       {"metrics", [&](auto& node) { config.metrics = metrics_address_of(node); }},
       {"traffic_class", [&](auto& node) { config.traffic_class = number_of(node, 0, UINT8_MAX); }},
       {"job_history", [&](auto& node) { config.job_history = number_of(node, 10, 1'000'000); }},
       {"memory", [&](auto& node) { config.limits.memory = memory_of(node); }},
       {"max_jobs", [&](auto& node) { config.limits.jobs = number_of(node, 1, 1024); }},
       {"limit_rate", [&](auto& node) { config.limits.bytes_a_second = bytes_of(node, parse_rate); }},
       {"stall_seconds", [&](auto& node) { config.limits.stall = seconds_of(node, 1); }},
       {"drain_seconds", [&](auto& node) { config.limits.drain = seconds_of(node, 0); }},
       {"allow_unencrypted",
        [&](auto& node) { config.allow_unencrypted = value_of<bool>(node, "true or false"); }},
       {"volumes", [&](auto& node) { read_named(node, config.volumes, volume_of); }}});
  read_settings(parse(config.folder / kKeysFile),
                {{"keys", [&](auto& node) { read_named(node, config.keys, key_of); }}});
  config.validate();
  return config;
}

std::string Config::settings_text() const {
  std::string text = fmt::format(
      "# Commands and TCP lanes use this port, and RDMA the next one. \"::\" is every address.\n"
      "listen = {}\nport = {}\n\n"
      "# Where Prometheus finds /metrics, or \"off\".\nmetrics = {}\n\n"
      "# Whether clients may use --no-encrypt. Only for a closed fabric.\nallow_unencrypted = {}\n"
      "\n# Limits, which docs/operation.md explains.\n# memory = \"4G\"\n# max_jobs = 64\n# limit_rate = "
      "\"1.2G\"\n",
      fw::quoted(listen), port, fw::quoted(metrics), allow_unencrypted);
  for (const auto& [name, volume] : volumes) {
    text += fmt::format(
        "\n[volumes.{}]\npath = {}\n# Jobs are refused while this is not a mount point.\nmount = {}\n",
        name.find('.') == std::string::npos ? name : fw::quoted(name), fw::quoted(volume.path),
        fw::quoted(volume.mount));
  }
  return text;
}

std::string Config::keys_text() const {
  std::string text = "# Whoever holds a secret has its rights. Keep this file private.\n";
  for (const auto& [name, named] : keys) {
    text += fmt::format("\n[keys.{}]\nsecret = {}\nread = {}\nwrite = {}\n", fw::quoted(name),
                        fw::quoted(named.key.text()), listed(named.read), listed(named.write));
  }
  return text;
}

}  // namespace fw
