#include "media/mhl/history.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "media/names/sequence.h"
#include "storage/destination.h"

namespace fw::mhl {
namespace {

constexpr size_t kMostGenerations = 10'000;
constexpr Allowance kChainAllowance{16 << 20, 16 << 20};

std::string with_separator(std::string path, char from, char to) {
  std::replace(path.begin(), path.end(), from, to);
  return path;
}

// Takes its bytes from `bytes_left`. Also gives the file's C4 id, if asked.
Manifest read_file(int folder, const std::string& name, uint64_t& bytes_left, uint64_t most_memory,
                   Hash* c4 = nullptr) {
  try {
    const Fd file(openat(folder, name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    check(file.get(), Kind::mismatch, "cannot open");
    const FileState state = state_of(file.get()).value_or(FileState{});
    if (!S_ISREG(state.mode)) fail(Kind::mismatch, "it is not a file");
    if (state.size > bytes_left) fail(Kind::unsupported, "it makes the history too large to read");
    bytes_left -= state.size;
    uint64_t unread = state.size;
    Hasher hasher({Algorithm::c4});
    std::vector<char> buffer(256 << 10);
    Manifest manifest = read_manifest(
        [&] {
          const std::string_view piece(
              buffer.data(), check(read(file.get(), buffer.data(), std::min<uint64_t>(buffer.size(), unread)),
                                   Kind::unreadable, "cannot read"));
          unread -= piece.size();
          if (c4 != nullptr) hasher.add(piece);
          return piece;
        },
        most_memory);
    if (c4 != nullptr) *c4 = hasher.finish()[0];
    return manifest;
  } catch (const Error& error) {
    fail(error.kind(), "{} cannot be used: {}", name, error.what());
  }
}

std::optional<std::string> difference_from(const Expected& expected, uint64_t size, const Hashes& hashes) {
  if (expected.is_folder) return "it is a file, and the manifest has a folder";
  if (expected.size && *expected.size != size)
    return fmt::format("it has {} bytes, and the manifest says {}", size, *expected.size);
  for (const Hash& hash : hashes) {
    const Hash* recorded = find_hash(expected.hashes, hash.algorithm);
    if (recorded != nullptr && *recorded != hash) {
      return fmt::format("its {} is {}, and the manifest says {}", name_of(hash.algorithm), hash.text,
                         recorded->text);
    }
  }
  if (expected.disputed) return "the manifests disagree about it";
  return std::nullopt;
}

}  // namespace

std::vector<Algorithm> algorithms_of(const Expectations& all, std::vector<Algorithm> algorithms) {
  for (const Expected* expected : all) {
    for (const Hash& hash : expected->hashes) {
      if (std::find(algorithms.begin(), algorithms.end(), hash.algorithm) == algorithms.end())
        algorithms.push_back(hash.algorithm);
    }
  }
  return algorithms;
}

std::optional<std::string> difference(const Expectations& all, uint64_t size, const Hashes& hashes) {
  bool only_failed = !all.empty();
  for (const Expected* expected : all) {
    if (std::optional<std::string> why = difference_from(*expected, size, hashes)) return why;
    only_failed &= expected->only_failed;
  }
  if (only_failed) return "the manifests hold only a failed hash for it";
  return std::nullopt;
}

History::History(Allowance allowance) : left_(allowance), manifest_memory_(allowance.memory) {
  for (const char* pattern : {".DS_Store", "ascmhl", "ascmhl/"}) ignored_.add(pattern);
}

void History::add_generations(int history_folder, const std::vector<Link>& chain) {
  if (chain.size() > kMostGenerations)
    fail(Kind::mismatch, "it has more than {} generations", kMostGenerations);
  for (const Link& link : chain) {
    if (!is_plain_name(link.path))
      fail(Kind::mismatch, "the chain names '{}', outside its folder", link.path);
    Hash c4;
    Manifest manifest = read_file(history_folder, link.path, left_.file_bytes, manifest_memory_, &c4);
    if (c4 != link.c4) {
      fail(Kind::mismatch,
           "{} was changed after it was written: its C4 id is not the chain's; restore it from another copy",
           link.path);
    }
    merge(std::move(manifest));
    generations_.push_back(link);
  }
}

void History::add_lone_manifest(int folder, const std::string& name) {
  merge(read_file(folder, name, left_.file_bytes, manifest_memory_));
}

void History::hold(uint64_t memory) {
  if (memory > left_.memory) fail(Kind::unsupported, "the history lists too much to hold in memory");
  left_.memory -= memory;
}

void History::merge(Manifest manifest) {
  for (const std::string& pattern : manifest.ignored) {
    const size_t before = ignored_.patterns().size();
    ignored_.add(pattern);
    if (ignored_.patterns().size() > before) hold(pattern_memory(pattern));
  }
  // Each generation names the latest of each nested history, whose own chain vouches for the rest.
  if (!manifest.links.empty()) nested_ = std::move(manifest.links);
  for (Link& link : nested_) link.path = with_separator(link.path, '\\', '/');
  for (Record& record : manifest.records) {
    if (record.path == ".") continue;
    if (!record.previous_path.empty()) rename(record);
    const auto [place, is_new] = expected_.try_emplace(record.path);
    if (is_new) hold(sizeof *place + 2 * record.path.size());
    Expected& expected = place->second;
    expected.path = with_separator(record.path, '\\', '/');
    expected.is_folder = record.is_folder;
    if (record.action == Action::failed) {
      expected.only_failed |= is_new;
      continue;
    }
    expected.only_failed = false;
    if (!expected.size) expected.size = record.size;
    expected.disputed |= record.size && record.size != expected.size;
    for (Hash& hash : record.hashes) {
      if (const Hash* earlier = find_hash(expected.hashes, hash.algorithm)) {
        expected.disputed |= *earlier != hash;
      } else {
        hold(kHashMemory);
        expected.hashes.push_back(std::move(hash));
      }
    }
  }
}

void History::rename(const Record& record) {
  auto node = expected_.extract(record.previous_path);
  if (!node) return;
  if (record.path.size() > node.key().size()) hold(2 * (record.path.size() - node.key().size()));
  expected_.insert_or_assign(record.path, std::move(node.mapped()));
}

Expectations History::find(const std::string& path) const {
  Expectations all;
  if (const auto found = expected_.find(path); found != expected_.end()) all.push_back(&found->second);
  // Lone manifests in one folder may come from both kinds of system.
  if ((all.empty() || generations_.empty()) && path.find('/') != std::string::npos) {
    const auto found = expected_.find(with_separator(path, '/', '\\'));
    if (found != expected_.end()) all.push_back(&found->second);
  }
  return all;
}

bool is_manifest_name(std::string_view name) {
  return media::extension_of(name) == "mhl" && !name.starts_with("._");
}

std::vector<Link> read_chain(int history_folder) {
  const std::string name(kChainName);
  if (!state_of(history_folder, name.c_str(), AT_SYMLINK_NOFOLLOW) && errno == ENOENT) return {};
  Allowance left = kChainAllowance;
  return read_file(history_folder, name, left.file_bytes, left.memory).links;
}

Fd open_subfolder(int folder, std::string_view name) {
  Fd fd(openat(folder, std::string(name).c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!fd && errno != ENOENT && errno != ENOTDIR && errno != ELOOP) {
    throw system_error(Kind::unreadable, fmt::format("cannot open {}", name));
  }
  return fd;
}

bool Enclosing::ignores(const std::string& path, bool is_folder) const {
  return std::any_of(stack_.begin(), stack_.end(), [&](const auto& level) {
    return level.second->ignored().matches(path_below(level.first, path), is_folder);
  });
}

Expectations Enclosing::find(const std::string& path) const {
  Expectations found;
  for (auto level = stack_.rbegin(); level != stack_.rend(); ++level) {
    for (const Expected* expected : level->second->find(path_below(level->first, path)))
      found.push_back(expected);
  }
  return found;
}

std::string path_below(const std::string& folder, const std::string& path) {
  return folder.empty() ? path : path.substr(std::min(path.size(), folder.size() + 1));
}

}  // namespace fw::mhl
