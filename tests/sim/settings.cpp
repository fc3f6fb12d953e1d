#include "settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>

namespace fw::sim {

Settings::Settings(const char* variable, std::initializer_list<std::string_view> known) {
  const char* value = std::getenv(variable);
  std::istringstream items(value ? value : "");
  for (std::string item; std::getline(items, item, ',');) {
    const size_t equals = item.find('=');
    const std::string name = item.substr(0, equals);
    if (std::find(known.begin(), known.end(), name) == known.end()) {
      abort_with(fmt::format("{} has no setting named '{}'", variable, name));
    }
    values_[name] = equals == std::string::npos ? "" : item.substr(equals + 1);
  }
}

std::string_view Settings::text(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::string_view() : found->second;
}

uint64_t Settings::number(std::string_view name, uint64_t otherwise) const {
  return has(name) ? std::stoull(std::string(text(name))) : otherwise;
}

void say(const std::string& line) {
  std::fputs((line + '\n').c_str(), stderr);
}

void abort_with(const std::string& line) {
  say(line);
  std::abort();
}

}  // namespace fw::sim
