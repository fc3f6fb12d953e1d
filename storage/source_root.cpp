#include "storage/source_root.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>

namespace fw {
namespace {

namespace fs = std::filesystem;

// As in the kernel.
constexpr int kMostLinks = 40;

// The kernel gives up on ".." if anything on the host is renamed meanwhile.
constexpr int kMostTries = 16;

std::optional<fs::path> text_of(const Fd& link) {
  std::string text(PATH_MAX, '\0');
  const ssize_t length = link ? readlinkat(link.get(), "", text.data(), text.size()) : -1;
  if (length < 0) return std::nullopt;
  text.resize(length);
  return text;
}

std::optional<FileState> state_at(const Fd& fd) {
  return fd ? state_of(fd.get()) : std::nullopt;
}

}  // namespace

SourceRoot::SourceRoot(Fd volume, std::string name, const fs::path& place)
    : volume_(std::make_shared<Fd>(std::move(volume))), name_(std::move(name)), places_{place} {
  std::error_code error;
  if (const fs::path real = fs::canonical(place, error); !error) places_.push_back(real);
}

Fd SourceRoot::open_beneath(const std::string& path, int flags) const {
  const size_t start = path.find_first_not_of('/');
  const char* relative = start == std::string::npos ? "." : &path[start];
  open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC),
               .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
  for (int tries = 1;; ++tries) {
    Fd fd(static_cast<int>(syscall(SYS_openat2, volume_->get(), relative, &how, sizeof how)));
    if (fd || errno != EAGAIN || tries == kMostTries) return fd;
  }
}

Fd SourceRoot::open(const std::string& path, int flags) const {
  if (!volume_) return Fd(::open(path.c_str(), flags | O_CLOEXEC));
  if (Fd fd = open_beneath(path, flags); fd || errno != EXDEV) return fd;
  // The kernel refuses every absolute link. This finds another way to say the path, which it judges afresh.
  const fs::path whole = path;
  const bool keep_name = (flags & O_NOFOLLOW) != 0;
  const std::optional<fs::path> real = resolve(keep_name ? whole.parent_path() : whole);
  if (!real) return {};
  return open_beneath(keep_name ? *real / whole.filename() : *real, flags);
}

std::optional<FileState> SourceRoot::state(const std::string& path) const {
  return volume_ ? state_at(open(path, O_PATH)) : state_of(AT_FDCWD, path.c_str(), 0);
}

std::optional<FileState> SourceRoot::own_state(const std::string& path) const {
  return state_at(open(path, O_PATH | O_NOFOLLOW));
}

bool SourceRoot::allows(const std::string& path, int access) const {
  if (!volume_) return eaccess(path.c_str(), access) == 0;
  const Fd fd = open(path, O_PATH);
  return fd && (faccessat(fd.get(), "", access, AT_EMPTY_PATH | AT_EACCESS) == 0 || errno != EACCES);
}

std::optional<fs::path> SourceRoot::read_link(const std::string& path) const {
  return text_of(open(path, O_PATH | O_NOFOLLOW));
}

std::optional<fs::path> SourceRoot::resolve(const fs::path& path, const fs::path& target) const {
  if (!volume_) {
    std::error_code error;
    const fs::path whole = fs::absolute(path.empty() ? "." : path);
    const fs::path real = fs::weakly_canonical(target.empty() ? whole : whole / target, error);
    errno = error.value();
    return error ? std::nullopt : std::optional(real);
  }
  fs::path real = "/";
  int links_left = kMostLinks;
  if (!walk(real, path.relative_path(), links_left) || !walk(real, target, links_left)) return std::nullopt;
  return real;
}

fs::path SourceRoot::real_path(const std::string& path) const {
  const std::string cannot_find = fmt::format("cannot find '{}'", path);
  std::optional<fs::path> real = resolve(path);
  if (!real) throw source_error(Kind::refused, cannot_find);
  return std::move(*real);
}

// Moves `real` along `way`. It looks at nothing outside, so the answer tells nothing of what is there.
bool SourceRoot::walk(fs::path& real, fs::path way, int& links_left) const {
  const auto stop_for = [](int cause) {
    errno = cause;
    return false;
  };
  if (way.is_absolute()) {
    const auto place = std::find_if(places_.begin(), places_.end(), [&](const fs::path& top) {
      const fs::path below = way.lexically_relative(top);
      return !below.empty() && *below.begin() != "..";
    });
    if (place == places_.end()) return stop_for(EXDEV);
    way = way.lexically_relative(*place);
    real = "/";
  }
  for (const fs::path& part : way) {
    if (part.empty() || part == ".") continue;
    if (part == "..") {
      if (!real.has_relative_path()) return stop_for(EXDEV);
      real = real.parent_path();
    } else if (const auto link = text_of(open_beneath(real / part, O_PATH | O_NOFOLLOW))) {
      if (--links_left < 0) return stop_for(ELOOP);
      if (!walk(real, *link, links_left)) return false;
    } else {
      real /= part;
    }
  }
  return true;
}

Error source_error(Kind kind, std::string_view what, int number) {
  if (number != EXDEV) return system_error(kind, what, number);
  return {kind, fmt::format("{}: it leads outside the volume, and the service reads nothing there", what)};
}

}  // namespace fw
