#include "transfer/receive/own_folders.h"

#include <unistd.h>

#include "media/mhl/manifest.h"
#include "storage/destination.h"

namespace fw {

namespace fs = std::filesystem;

NamedFolder::NamedFolder(const std::string& path) {
  std::error_code error;
  existing = fs::weakly_canonical(fs::absolute(path.empty() ? "." : path), error);
  // A link to nothing counts as there: it is what unmounted storage often looks like.
  while (!error && existing.has_relative_path() &&
         fs::symlink_status(existing, error).type() == fs::file_type::not_found) {
    missing = join_path(existing.filename().native(), missing);
    existing = existing.parent_path();
    error.clear();
  }
  if (error)
    throw system_error(Kind::refused, fmt::format("cannot reach the folder '{}'", path), error.value());
  if (!fs::is_directory(existing, error))
    fail(Kind::refused, "'{}' is not a folder, and the destination is always one", existing.native());
  if (!is_plain_path(missing)) fail(Kind::refused, "'{}' has a name that is too long or reserved", path);
}

NamedFolder from_outermost_history(NamedFolder folder) {
  for (NamedFolder wider = folder; wider.existing.has_relative_path();) {
    wider.missing = join_path(wider.existing.filename().native(), wider.missing);
    wider.existing = wider.existing.parent_path();
    if (eaccess(wider.existing.c_str(), R_OK) != 0 || !is_plain_path(wider.missing)) break;
    if (eaccess((wider.existing / mhl::kHistoryFolder / mhl::kChainName).c_str(), R_OK) == 0) folder = wider;
  }
  return folder;
}

fs::path own_ledger_file() {
  const char* state = getenv("XDG_STATE_HOME");
  const char* home = getenv("HOME");
  const fs::path folder = state != nullptr && *state == '/'
                              ? fs::path(state) / "framewire"
                              : fs::path(home == nullptr ? "/" : home) / ".local/state/framewire";
  // The ledger itself says if it cannot be used.
  std::error_code ignored;
  if (fs::create_directories(folder, ignored)) fs::permissions(folder, fs::perms::owner_all, ignored);
  return folder / "ledger.db";
}

}  // namespace fw
