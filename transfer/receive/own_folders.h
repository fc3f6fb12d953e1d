// Folders of the user's own, for the ends that receive with no service's settings: get, and the far end of
// ssh.
#pragma once

#include <filesystem>

namespace fw {

// A folder that the user named, which may not exist yet.
struct NamedFolder {
  // Follows the links in `path`, since the user chose them. Throws refused if it cannot be a folder.
  explicit NamedFolder(const std::string& path);

  std::filesystem::path existing;
  std::string missing;  // A plain path from there.
};

// A seal looks for histories as far up as the top of its volume. Here that is the outermost folder with one.
NamedFolder from_outermost_history(NamedFolder folder);

// In $XDG_STATE_HOME/framewire, or else ~/.local/state/framewire. Makes the folder if it can.
std::filesystem::path own_ledger_file();

}  // namespace fw
