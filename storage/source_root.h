// Where a job's sources are looked up: anywhere on this host, or only inside one volume.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/fd.h"
#include "storage/file_state.h"

namespace fw {

// Calls that return nothing set errno, to EXDEV if the path leads out of the volume. Any thread may use it.
class SourceRoot {
 public:
  SourceRoot() = default;

  // The kernel resolves every path beneath `volume`, whose top is then both "." and "/". `place` is where the
  // host has it, which only serves to recognise absolute links that stay inside.
  SourceRoot(Fd volume, std::string name, const std::filesystem::path& place);

  // Empty for the whole host.
  const std::string& name() const { return name_; }

  Fd open(const std::string& path, int flags) const;
  std::optional<FileState> state(const std::string& path) const;      // Of what a link names.
  std::optional<FileState> own_state(const std::string& path) const;  // Of the link itself.
  bool allows(const std::string& path, int access) const;
  std::optional<std::filesystem::path> read_link(const std::string& path) const;

  // Where `path` really is or, if a link in that folder said `target`, where it would lead. The end of the
  // way need not exist.
  std::optional<std::filesystem::path> resolve(const std::filesystem::path& path,
                                               const std::filesystem::path& target = {}) const;

  // The same for a path that should be there. Throws refused.
  std::filesystem::path real_path(const std::string& path) const;

 private:
  Fd open_beneath(const std::string& path, int flags) const;
  bool walk(std::filesystem::path& real, std::filesystem::path way, int& links_left) const;

  std::shared_ptr<const Fd> volume_;
  std::string name_;
  std::vector<std::filesystem::path> places_;
};

// Like system_error(), for an errno that a SourceRoot set.
Error source_error(Kind kind, std::string_view what, int number = errno);

}  // namespace fw
