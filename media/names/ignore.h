// Patterns in the syntax of .gitignore, which both --exclude and ASC MHL use.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fw::media {

class IgnoreList {
 public:
  // A pattern that is already there changes nothing.
  void add(const std::string& pattern);

  // Judges this path alone: a walk does not enter a folder that is ignored.
  // A pattern may also start with `top`, the name of the folder that the path is from.
  bool matches(std::string_view path, bool is_folder, std::string_view top = {}) const;
  // Whether the path, or any folder above it, is ignored.
  bool covers(std::string_view path, bool is_folder) const;

  const std::vector<std::string>& patterns() const { return patterns_; }

 private:
  struct Rule {
    std::vector<std::string> parts;
    bool negated = false;
    bool folders_only = false;
  };

  std::vector<std::string> patterns_;
  std::vector<Rule> rules_;
};

}  // namespace fw::media
