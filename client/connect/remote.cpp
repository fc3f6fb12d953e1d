#include "client/connect/remote.h"

#include <charconv>
#include <filesystem>
#include <fstream>

#include "storage/destination.h"

namespace fw {
namespace {

constexpr size_t kMostKeyFileBytes = 4096;

[[noreturn]] void refuse(std::string_view address, std::string_view why) {
  fail(Kind::usage, "'{}' {}; write fw://HOST[:PORT]/VOLUME/FOLDER", address, why);
}

std::string_view take_until(std::string_view& text, char end) {
  const std::string_view taken = text.substr(0, text.find(end));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

std::string from_environment(const char* name) {
  const char* value = getenv(name);
  return value == nullptr ? "" : value;
}

// The colon that ends [USER@]HOST. As for scp, a slash before it makes the whole a local name.
size_t ssh_colon(std::string_view address) {
  const size_t first = address.find_first_of(":/[");
  const size_t bracket = first < address.size() && address[first] == '[' ? address.find(']', first) : 0;
  const size_t colon = address.find_first_of(":/", bracket);
  return colon != 0 && colon < address.size() && address[colon] == ':' ? colon : std::string_view::npos;
}

Remote parse_ssh(std::string_view address, size_t colon) {
  Remote remote{.login = std::string(address.substr(0, colon))};
  std::erase_if(remote.login, [](char letter) { return letter == '[' || letter == ']'; });
  remote.host = remote.login.substr(remote.login.rfind('@') + 1);
  std::string_view path = address.substr(colon + 1);
  // ssh would take a dash for an option.
  if (remote.host.empty() || remote.host.starts_with('-') || remote.login.starts_with('-'))
    refuse(address, "has no host");
  if (remote.login == "fw" || path.starts_with("//") || path.starts_with(':'))
    refuse(address, "is not a Framewire address");
  const std::string_view first = path.substr(0, path.find('/'));
  if (first.size() >= 4 && first.size() <= 5 &&
      first.find_first_not_of("0123456789") == std::string_view::npos) {
    fail(Kind::usage,
         "in '{0}', {1} may be a port or a folder; write fw://{0} for a service, or {2}:./{3} for ssh",
         address, first, address.substr(0, colon), path);
  }
  if (path.size() > kMostPathBytes) refuse(address, "has a path that is too long");
  // No shell sees the path, and a relative one starts at home anyway.
  if (first == "~") path.remove_prefix(std::min(path.size(), path.find_first_not_of('/', 1)));
  if (first.size() > 1 && first.starts_with('~'))
    fail(Kind::usage, "no far shell expands '{0}'; write the full path, or ./{0} if that is its name", first);
  remote.folder = path;
  return remote;
}

}  // namespace

bool Remote::looks_remote(std::string_view address) {
  return ssh_colon(address) != std::string_view::npos;
}

bool Remote::names_another_host(const std::string& word) {
  std::error_code ignored;
  return looks_remote(word) && !std::filesystem::exists(word, ignored);
}

Remote Remote::parse_folder(std::string_view address) {
  if (!address.starts_with(kScheme) && looks_remote(address)) return parse_ssh(address, ssh_colon(address));
  Remote remote = parse(address);
  if (remote.volume.empty()) refuse(address, "names no volume");
  return remote;
}

Key key_for(const Remote& remote, const std::string& file) {
  return remote.by_ssh() ? Key::generate() : load_key(file);
}

Remote Remote::parse(std::string_view address) {
  if (!address.starts_with(kScheme)) refuse(address, "is not a Framewire address");
  std::string_view path = address.substr(kScheme.size());
  std::string_view authority = take_until(path, '/');
  Remote remote;
  if (authority.starts_with('[')) {
    if (authority.find(']') == std::string_view::npos) refuse(address, "has no ] after its IPv6 host");
    remote.host = take_until(authority, ']').substr(1);
    if (!take_until(authority, ':').empty()) refuse(address, "has text after its IPv6 host");
  } else {
    remote.host = take_until(authority, ':');
    if (authority.find(':') != std::string_view::npos) refuse(address, "needs brackets around its IPv6 host");
  }
  if (remote.host.empty()) refuse(address, "has no host");
  if (!authority.empty()) {
    const auto [end, error] = std::from_chars(authority.begin(), authority.end(), remote.port);
    if (error != std::errc() || end != authority.end() || remote.port == 0) refuse(address, "has a bad port");
  }
  while (!path.empty()) {
    const std::string_view name = take_until(path, '/');
    if (name.empty() || name == ".") continue;
    if (name == "..") refuse(address, "has '..' in its path, which could leave the volume");
    if (!is_plain_name(name)) refuse(address, "has a name that is too long or reserved");
    std::string& part = remote.volume.empty() ? remote.volume : remote.folder;
    part = join_path(part, name);
  }
  return remote;
}

Key load_key(std::string file) {
  if (file.empty()) file = from_environment("FRAMEWIRE_KEY");
  if (Key::parse(file))
    fail(Kind::no_key, "--key and FRAMEWIRE_KEY take the name of the key's file, not the key itself");
  if (file.empty()) file = from_environment("HOME") + "/.config/framewire/client.key";
  std::ifstream stream(file, std::ios::binary);
  if (!stream) {
    fail(Kind::no_key, "{}; copy the service's client.key there, or give --key FILE",
         system_error(Kind::no_key, "cannot read the key " + file).what());
  }
  std::string text(kMostKeyFileBytes, '\0');
  stream.read(text.data(), std::ssize(text));
  const std::optional<Key> key = Key::parse(text);
  if (!key)
    fail(Kind::no_key, "{} is not a Framewire key; use the client.key that 'framewired init' made", file);
  return *key;
}

}  // namespace fw
