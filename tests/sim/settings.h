// How a test steers a preloaded library: one environment variable such as "seed=7,fault=break,one-in=50".
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

namespace fw::sim {

class Settings {
 public:
  // Aborts on a name that is not in `known`: a misspelt fault must not pass for a survived one.
  Settings(const char* variable, std::initializer_list<std::string_view> known);

  bool has(std::string_view name) const { return values_.contains(name); }
  std::string_view text(std::string_view name) const;
  uint64_t number(std::string_view name, uint64_t otherwise = 0) const;

 private:
  std::map<std::string, std::string, std::less<>> values_;
};

// Writes one whole line to stderr, where the tests look for proof that a fault struck.
void say(const std::string& line);

[[noreturn]] void abort_with(const std::string& line);

}  // namespace fw::sim
