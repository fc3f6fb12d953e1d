#include "media/names/file_list.h"

#include <fcntl.h>
#include <iconv.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "storage/file_state.h"

namespace fw::media {
namespace {

constexpr size_t kMostListBytes = size_t{256} << 20;

std::string read_all(const std::string& path) {
  const Fd file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const std::string what = fmt::format("cannot read the list of sources '{}'", path);
  check(file.get(), Kind::refused, what);
  std::string bytes;
  std::array<char, 65536> piece{};
  while (const ssize_t got = check(read(file.get(), piece.data(), piece.size()), Kind::refused, what)) {
    if (bytes.size() + got > kMostListBytes)
      fail(Kind::refused, "{} is over 256 MiB; list folders or patterns", path);
    bytes.append(piece.data(), got);
  }
  return bytes;
}

// Windows PowerShell writes this when output is redirected.
std::string from_utf16(std::string bytes, const std::string& path) {
  const Handle<void, iconv_close> converter(iconv_open("UTF-8", "UTF-16"));
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t from_left = bytes.size();
  size_t to_left = text.size();
  iconv(converter.get(), &from, &from_left, &to, &to_left);
  if (from_left != 0) fail(Kind::refused, "{} is not valid UTF-16; save it as UTF-8", path);
  text.resize(text.size() - to_left);
  return text;
}

std::string tidied(std::string line) {
  line.erase(0, line.find_first_not_of(" \t"));
  line.erase(line.find_last_not_of(" \t") + 1);
  if (line.size() > 1 && line.starts_with('"') && line.ends_with('"')) line = line.substr(1, line.size() - 2);
  std::replace(line.begin(), line.end(), '\\', '/');
  return line.starts_with("# ") ? "" : line;
}

}  // namespace

std::vector<std::string> read_file_list(const std::string& path) {
  std::string text = read_all(path);
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) text = from_utf16(std::move(text), path);
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);

  std::vector<std::string> sources;
  const bool has_nuls = text.find('\0') != std::string::npos;
  for (std::string& line : split(text, has_nuls ? std::string_view("\0", 1) : "\r\n")) {
    std::string tidy = has_nuls ? line : tidied(line);
    if (tidy != line && state_of(AT_FDCWD, line.c_str(), AT_SYMLINK_NOFOLLOW)) tidy = std::move(line);
    if (!tidy.empty()) sources.push_back(std::move(tidy));
  }
  if (sources.empty()) fail(Kind::refused, "{} lists no files; it needs one path or pattern to a line", path);
  return sources;
}

}  // namespace fw::media
