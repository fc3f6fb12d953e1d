#include "media/names/ignore.h"

#include <fnmatch.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace fw::media {
namespace {

constexpr size_t kMostPatterns = 10'000;

// "**" stands for any number of parts. Only the latest one is ever retried, so the time is not exponential.
bool parts_match(const std::vector<std::string>& pattern, const std::vector<std::string>& path) {
  size_t at = 0;
  size_t retry_at = 0;
  size_t retry_part = 0;
  for (size_t part = 0; part < path.size();) {
    if (at < pattern.size() && pattern[at] == "**") {
      retry_at = ++at;
      retry_part = part;
    } else if (at < pattern.size() && fnmatch(pattern[at].c_str(), path[part].c_str(), 0) == 0) {
      ++at;
      ++part;
    } else if (retry_at != 0) {
      at = retry_at;
      part = ++retry_part;
    } else {
      return false;
    }
  }
  return at == pattern.size();
}

}  // namespace

void IgnoreList::add(const std::string& pattern) {
  if (std::find(patterns_.begin(), patterns_.end(), pattern) != patterns_.end()) return;
  if (patterns_.size() == kMostPatterns)
    fail(Kind::refused, "more than {} patterns to ignore", kMostPatterns);
  patterns_.push_back(pattern);

  Rule rule{.negated = pattern.starts_with('!'), .folders_only = pattern.ends_with('/')};
  const std::string_view body = std::string_view(pattern).substr(rule.negated ? 1 : 0);
  rule.parts = split(body, "/");
  if (rule.parts.size() == 1 && !body.starts_with('/')) rule.parts.insert(rule.parts.begin(), "**");
  std::erase(rule.parts, ".");
  if (!rule.parts.empty()) rules_.push_back(std::move(rule));
}

bool IgnoreList::matches(std::string_view path, bool is_folder, std::string_view top) const {
  if (rules_.empty()) return false;
  const std::vector<std::string> parts = split(path, "/");
  std::vector<std::string> with_top;
  if (!top.empty()) with_top = split(fmt::format("{}/{}", top, path), "/");
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    if (rule->folders_only && !is_folder) continue;
    // "*/cache" must not match "cache" by way of the top, so there the name has to be spelt out.
    const bool from_top = rule->parts[0] == top && parts_match(rule->parts, with_top);
    if (from_top || parts_match(rule->parts, parts)) return !rule->negated;
  }
  return false;
}

bool IgnoreList::covers(std::string_view path, bool is_folder) const {
  for (size_t slash = 0; (slash = path.find('/', slash + 1)) != std::string_view::npos;) {
    if (matches(path.substr(0, slash), true)) return true;
  }
  return matches(path, is_folder);
}

}  // namespace fw::media
