#include "server/settings/keys.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "base/text.h"
#include "server/settings/init.h"

namespace fw {
namespace {

namespace fs = std::filesystem;

constexpr const char* kReloadAdvice = "reloads: systemctl reload framewired, or SIGHUP";

// The settings, for one editor at a time: two at once could bring a removed key back.
class KeyEditor {
 public:
  explicit KeyEditor(const fs::path& config_file)
      : folder_(open(fs::absolute(config_file).parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    flock(folder_.get(), LOCK_EX);
    config = Config::load(config_file);
  }

  void save() const {
    const fs::path file = fs::canonical(config.folder / kKeysFile);
    const fs::path fresh = file.native() + ".new";
    struct stat before {};
    check(stat(file.c_str(), &before), Kind::write_failed, "cannot look at " + file.native());
    fs::remove(fresh);
    Owner owner{before.st_uid, before.st_gid};
    // A file that a link leads to is not the folder's, so it keeps even root as its owner.
    if (owner.user == 0 && file.parent_path() == fs::canonical(config.folder))
      owner.user = owner_for_files_in(config.folder).user;
    const Fd written = write_new(fresh, config.keys_text(), 0600, owner);
    fchmod(written.get(), before.st_mode & (S_IRWXU | S_IRWXG));
    fs::rename(fresh, file);
    check(fsync(folder_.get()), Kind::write_failed, "cannot flush " + config.folder.native());
  }

  fs::path file_of(const std::string& name) const { return config.folder / (name + ".key"); }

  Config config;

 private:
  const Fd folder_;
};

std::string listed(const std::set<std::string>& volumes) {
  return volumes.empty() ? "-" : fmt::to_string(fmt::join(volumes, ","));
}

}  // namespace

std::string add_key(const fs::path& config_file, const std::string& name, NamedKey rights) {
  KeyEditor editor(config_file);
  Config& config = editor.config;
  if (rights.read.empty() && rights.write.empty())
    fail(Kind::usage, "give the key some right, with --read VOLUME or --write VOLUME");
  for (const auto* volumes : {&rights.read, &rights.write}) {
    for (const std::string& volume : *volumes) {
      if (config.volumes.contains(volume)) continue;
      std::set<std::string> known;
      for (const auto& entry : config.volumes) known.insert(entry.first);
      fail(Kind::usage, "there is no volume '{}' in {}, which has: {}", volume, config_file.native(),
           listed(known));
    }
  }
  rights.key = Key::generate();
  if (!config.keys.emplace(name, rights).second)
    fail(Kind::refused, "there is a key '{}' already; remove it first, or choose another name", name);
  config.validate();
  if (fs::exists(fs::symlink_status(editor.file_of(name))))
    fail(Kind::refused, "{} exists already; move it away, or choose another name",
         editor.file_of(name).native());
  write_new(editor.file_of(name), rights.key.text() + "\n", 0600, owner_for_files_in(config.folder));
  editor.save();
  return fmt::format(
      "Copy {} to ~/.config/framewire/client.key on its holder's host, and keep it private.\nIt works once "
      "the service {}.\n",
      printable(editor.file_of(name).native()), kReloadAdvice);
}

std::string remove_key(const fs::path& config_file, const std::string& name) {
  KeyEditor editor(config_file);
  const auto removed = editor.config.keys.extract(name);
  if (!removed) fail(Kind::refused, "there is no key '{}'; 'framewired key list' names them", name);
  editor.save();
  std::string text;
  std::getline(std::ifstream(editor.file_of(name)), text);
  if (text == removed.mapped().key.text()) fs::remove(editor.file_of(name));
  return fmt::format("Removed '{}'. It still works, and keeps its jobs, until the service {}.\n", name,
                     kReloadAdvice);
}

std::string list_keys(const fs::path& config_file) {
  const Config config = Config::load(config_file);
  std::vector<std::vector<std::string>> rows{{"KEY", "READ", "WRITE"}};
  for (const auto& [name, key] : config.keys) rows.push_back({name, listed(key.read), listed(key.write)});
  return format_table(std::move(rows));
}

}  // namespace fw
