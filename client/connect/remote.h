// Where a service is, and the key that opens it.
#pragma once

#include <string>

#include "transport/key.h"

namespace fw {

struct Remote {
  static constexpr std::string_view kScheme = "fw://";

  // fw://HOST[:PORT]/VOLUME/FOLDER. The path is literal. Throws usage.
  static Remote parse(std::string_view address);

  // The same with a volume, or [USER@]HOST:PATH.
  static Remote parse_folder(std::string_view address);
  static bool looks_remote(std::string_view address);

  // It looks so, and nothing here has that name.
  static bool names_another_host(const std::string& word);

  bool by_ssh() const { return !login.empty(); }
  bool operator==(const Remote&) const = default;

  std::string host;
  uint16_t port = 7424;
  std::string volume;
  std::string folder;
  std::string login;  // [USER@]HOST, for ssh. Then there is no volume, and the folder is any path.
};

// From `file` if given, else the file that FRAMEWIRE_KEY names, else ~/.config/framewire/client.key.
Key load_key(std::string file);

// The same for a service, and for ssh a new one.
Key key_for(const Remote& remote, const std::string& file);

}  // namespace fw
