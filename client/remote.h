// Where a service is, and the key that opens it.
#pragma once

#include <string>

#include "transport/key.h"

namespace fw {

struct Remote {
  // fw://HOST[:PORT]/VOLUME/FOLDER. The path is literal. Throws usage.
  static Remote parse(std::string_view address);

  std::string host;
  uint16_t port = 7424;
  std::string volume;
  std::string folder;
};

// From `file` if given, else the file that FRAMEWIRE_KEY names, else ~/.config/framewire/client.key.
Key load_key(std::string file);

}  // namespace fw
