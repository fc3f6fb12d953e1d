#include <expat.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "base/error.h"
#include "base/fd.h"
#include "base/text.h"
#include "media/mhl/manifest.h"
#include "storage/destination.h"

namespace fw::mhl {
namespace {

constexpr size_t kMostDepth = 64;  // The schema needs 5, and <metadata> may hold a vendor's own.
constexpr size_t kMostTextBytes = 1 << 20;
constexpr size_t kMostRecords = 20'000'000;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

uint64_t parse_decimal(std::string_view text) {
  text = trimmed(text);
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail(Kind::mismatch, "'{:.40}' is not a whole number", text);
  }
  return value;
}

Hash parse_hash(Algorithm algorithm, std::string_view text) {
  std::optional<Hash> hash = Hash::parse(algorithm, trimmed(text));
  if (!hash) fail(Kind::mismatch, "'{:.100}' is not a hash of type {}", text, name_of(algorithm));
  return std::move(*hash);
}

std::optional<Hash> parse_legacy_hash(std::string_view element, std::string_view text) {
  if (element == "xxhash") return parse_hash(Algorithm::xxh32, fmt::format("{:x}", parse_decimal(text)));
  if (element == "xxhash64be") return parse_hash(Algorithm::xxh64, text);
  if (element != "xxhash64") return std::nullopt;
  Hash hash = parse_hash(Algorithm::xxh64, text);
  std::reverse(hash.text.begin(), hash.text.end());
  for (size_t at = 0; at < hash.text.size(); at += 2) std::swap(hash.text[at], hash.text[at + 1]);
  return hash;
}

// Backslashes are kept, as they may belong to a name, but are judged as the separators they are on Windows.
std::string inside_path(std::string_view path) {
  while (path.starts_with("./") || path.starts_with(".\\")) path.remove_prefix(2);
  if (path.size() > kMostPathBytes) fail(Kind::mismatch, "a path is longer than {} bytes", kMostPathBytes);
  const std::vector<std::string> parts = split(path, "/\\");
  const bool on_drive =
      path.size() > 2 && std::isalpha(static_cast<uint8_t>(path[0])) != 0 && path.substr(1, 2) == ":\\";
  if (path.starts_with('/') || path.starts_with("\\\\") || on_drive ||
      std::find(parts.begin(), parts.end(), "..") != parts.end()) {
    fail(Kind::mismatch, "the path '{}' leaves the manifest's folder", path);
  }
  return std::string(path.substr(0, path.find_last_not_of('/') + 1));
}

class Reader {
 public:
  explicit Reader(uint64_t most_memory)
      : parser_(XML_ParserCreateNS(nullptr, '|')), most_memory_(most_memory) {
    if (!parser_) throw std::bad_alloc();
    XML_SetUserData(parser_.get(), this);
    XML_SetElementHandler(parser_.get(), call<&Reader::open>, call<&Reader::close>);
    XML_SetCharacterDataHandler(parser_.get(), call<&Reader::append>);
    XML_SetStartDoctypeDeclHandler(parser_.get(), call<&Reader::refuse_entities>);
  }

  Manifest run(const ReadMore& more) {
    for (bool last = false; !last;) {
      const std::string_view piece = more();
      last = piece.empty();
      const bool parsed =
          XML_Parse(parser_.get(), piece.data(), static_cast<int>(piece.size()), last) == XML_STATUS_OK;
      fed_ += piece.size();
      if (!parsed && failure_.empty()) failure_ = XML_ErrorString(XML_GetErrorCode(parser_.get()));
      // The parser holds a whole tag or comment before it reports it.
      if (parsed && fed_ - reported_ > 2 * kMostTextBytes) failure_ = "a tag or comment has no end";
      if (memory_ > most_memory_) fail(Kind::unsupported, "it lists too much to hold in memory");
      if (!failure_.empty())
        fail(Kind::mismatch, "line {}: {}", XML_GetCurrentLineNumber(parser_.get()), failure_);
    }
    return std::move(manifest_);
  }

 private:
  // An exception must not pass through the parser, which is C.
  template <auto Handler, typename... Args>
  static void call(void* user, Args... args) {
    auto& reader = *static_cast<Reader*>(user);
    reader.reported_ = reader.fed_;
    try {
      if (reader.failure_.empty()) (reader.*Handler)(args...);
    } catch (const std::exception& exception) {
      reader.failure_ = exception.what();
      XML_StopParser(reader.parser_.get(), XML_FALSE);
    }
  }

  void refuse_entities(const char*, const char*, const char*, int has_own_definitions) {
    if (has_own_definitions != 0) fail(Kind::mismatch, "a manifest may not define entities");
  }

  void open(const char* qualified, const char** attributes) {
    const std::string_view name = qualified;
    elements_.emplace_back(name.substr(name.rfind('|') + 1));
    if (elements_.size() > kMostDepth)
      fail(Kind::mismatch, "elements are nested more than {} deep", kMostDepth);
    if (elements_[0] != "hashlist" && elements_[0] != "ascmhldirectory") {
      fail(Kind::mismatch, "it starts with <{:.40}>, so it is no MHL file", elements_[0]);
    }
    text_.clear();
    for (; *attributes != nullptr && in_record(); attributes += 2) {
      const std::string_view key = attributes[0];
      const std::string_view value = attributes[1];
      if (key == "size" && elements_.back() == "path") record_.size = parse_decimal(value);
      if (key == "action" && value == "failed") record_.action = Action::failed;
    }
  }

  void append(const char* text, int length) {
    if (text_.size() + length > kMostTextBytes)
      fail(Kind::mismatch, "a text is over {} bytes", kMostTextBytes);
    text_.append(text, length);
  }

  // Whether the element `up` levels above this one is a file's or a folder's record, in v1 or v2.
  bool in_record(size_t up = 1) const {
    if (elements_.size() < up + 2) return false;
    const size_t level = elements_.size() - 1 - up;
    return (level == 1 || (level == 2 && elements_[1] == "hashes")) &&
           (elements_[level] == "hash" || elements_[level] == "directoryhash");
  }

  bool in_link(size_t up = 1) const {
    const size_t depth = elements_.size() - up;
    return (depth == 2 && elements_[1] == "hashlist") || (depth == 3 && elements_[2] == "hashlistreference");
  }

  void close_record_field(const std::string& name) {
    if (name == "path" || name == "file") {
      record_.path = inside_path(text_);
    } else if (name == "previousPath") {
      record_.previous_path = inside_path(text_);
    } else if (name == "size") {
      record_.size = parse_decimal(text_);
    } else if (const auto algorithm = algorithm_named(name)) {
      keep(parse_hash(*algorithm, text_));
    } else if (auto hash = parse_legacy_hash(name, text_)) {
      keep(std::move(*hash));
    } else if (name == "null") {
      hashless_ = true;
    }
  }

  void keep(Hash hash) {
    if (find_hash(record_.hashes, hash.algorithm) == nullptr) record_.hashes.push_back(std::move(hash));
  }

  void close_record(bool is_folder) {
    record_.is_folder = is_folder;
    if (record_.path.empty()) fail(Kind::mismatch, "a record has no path");
    if (!std::exchange(hashless_, false) && !is_folder && record_.hashes.empty()) {
      fail(Kind::mismatch, "the record of '{}' has no hash of a type that MHL defines", record_.path);
    }
    memory_ += sizeof record_ + record_.path.size() + record_.previous_path.size() +
               kHashMemory * record_.hashes.size();
    manifest_.records.push_back(std::exchange(record_, {}));
  }

  void close(const char*) {
    const std::string& name = elements_.back();
    if (in_record()) {
      close_record_field(name);
    } else if (in_record(0)) {
      close_record(name == "directoryhash");
    } else if (in_link()) {
      if (name == "path") link_.path = inside_path(text_);
      if (name == "c4") link_.c4 = parse_hash(Algorithm::c4, text_);
    } else if (in_link(0)) {
      if (link_.path.empty() || link_.c4.text.empty()) fail(Kind::mismatch, "a link lacks its path or C4 id");
      memory_ += sizeof link_ + link_.path.size() + kHashMemory;
      manifest_.links.push_back(std::exchange(link_, {}));
    } else if (name == "pattern" && elements_.size() == 4 && elements_[2] == "ignore") {
      memory_ += pattern_memory(manifest_.ignored.emplace_back(trimmed(text_)));
    }
    if (manifest_.records.size() + manifest_.links.size() + manifest_.ignored.size() > kMostRecords) {
      fail(Kind::mismatch, "it has more than {} records", kMostRecords);
    }
    elements_.pop_back();
    text_.clear();
  }

  Handle<XML_ParserStruct, XML_ParserFree> parser_;
  const uint64_t most_memory_;
  uint64_t memory_ = 0;
  std::string failure_;
  uint64_t fed_ = 0;
  uint64_t reported_ = 0;  // What had been fed when the parser last reported anything.
  std::vector<std::string> elements_;
  std::string text_;
  Record record_;
  bool hashless_ = false;
  Link link_;
  Manifest manifest_;
};

}  // namespace

bool reads_back(std::string_view name) {
  try {
    return name.find('\\') == std::string_view::npos || inside_path(name) == name;
  } catch (const Error&) {
    return false;
  }
}

Manifest read_manifest(const ReadMore& more, uint64_t most_memory) {
  return Reader(most_memory).run(more);
}

}  // namespace fw::mhl
