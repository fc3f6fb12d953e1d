#include "server/settings/init.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/write.h"
#include "server/settings/volume.h"

namespace fw {
namespace {

namespace fs = std::filesystem;

void add_volume(Config& config, const std::string& argument) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos) fail(Kind::usage, "--volume takes NAME=PATH, not '{}'", argument);
  const std::string name = argument.substr(0, equals);
  fs::path path = argument.substr(equals + 1);
  // Not every shell expands a tilde after an equals sign.
  if (const char* home = getenv("HOME"); home != nullptr && path.native().starts_with("~/"))
    path = home + path.native().substr(1);
  // It is not made here: if its storage were not mounted, that would put the volume on the disk beneath.
  if (!fs::is_directory(path))
    fail(Kind::usage, "the volume's folder '{}' does not exist; mount or make it first", path.native());
  if (!config.volumes.emplace(name, Volume{fs::canonical(path), mount_point_of(path)}).second) {
    fail(Kind::usage, "the volume '{}' is named twice", name);
  }
}

}  // namespace

Owner owner_for_files_in(const fs::path& folder) {
  struct stat found {};
  check(stat(folder.c_str(), &found), Kind::write_failed, "cannot look at " + folder.native());
  return geteuid() == 0 && found.st_uid != 0 ? Owner{found.st_uid, found.st_gid} : Owner{};
}

Fd write_new(const fs::path& path, std::string_view text, mode_t mode, Owner owner) {
  const std::string what = "cannot write " + path.native();
  Fd file(check(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode), Kind::write_failed, what));
  check(fchown(file.get(), owner.user, owner.group), Kind::write_failed,
        "cannot set the owner of " + path.native());
  write_all(file.get(), text, what);
  check(fsync(file.get()), Kind::write_failed, what);
  return file;
}

void initialise(Config config, const std::vector<std::string>& volumes) {
  config.folder = fs::absolute(config.folder);
  for (const std::string& volume : volumes) add_volume(config, volume);
  NamedKey& client = config.keys["client"] = {Key::generate()};
  for (const auto& volume : config.volumes) client.write.insert(volume.first);
  client.read = client.write;
  config.validate();
  std::error_code error;
  if (fs::create_directories(config.folder, error)) fs::permissions(config.folder, fs::perms::owner_all);
  if (error) {
    fail(Kind::refused, "cannot make the folder {}: {}; choose one that this user may write, or use sudo",
         config.folder.native(), error.message());
  }
  for (const char* file : {kConfigFile, kKeysFile, kClientKeyFile}) {
    if (fs::exists(fs::symlink_status(config.folder / file)))
      fail(Kind::refused, "{} exists already; edit it, or choose another folder",
           (config.folder / file).native());
  }
  const Owner owner = owner_for_files_in(config.folder);
  write_new(config.folder / kKeysFile, config.keys_text(), 0600, owner);
  write_new(config.folder / kClientKeyFile, client.key.text() + "\n", 0600, owner);
  write_new(config.folder / kConfigFile, config.settings_text(), 0644, owner);
}

}  // namespace fw
