// What can go wrong. An Error is caught where one file or one job ends; assertions are for our own bugs.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <cstdint>
#include <exception>
#include <stdexcept>
#include <string>
#include <string_view>

namespace fw {

// Kinds cross the wire and appear in reports by name.
enum class Kind : uint8_t {
  // These end one entry.
  unreadable,
  unsupported,
  changed,
  conflict,
  bad_link,
  write_failed,
  mismatch,
  // These end a job.
  disk_full,
  internal,
  usage,
  no_key,
  no_connection,
  not_admitted,
  peer_lost,
  protocol,
  refused,
  interrupted,
};

std::string_view name_of(Kind kind);
Kind kind_named(std::string_view name);
int exit_status(Kind kind);

// The message names the cause and, where there is one, the cure. It may hold any bytes: it is escaped
// once, where it is shown.
class Error : public std::runtime_error {
 public:
  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

// Any other exception is an internal error.
Error as_error(const std::exception& exception);

// "what: the text of errno". A write that fails for lack of space becomes disk_full.
Error system_error(Kind kind, std::string_view what, int number = errno);

template <typename... Args>
[[noreturn]] void fail(Kind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

// For calls that return a negative number and set errno.
template <typename Result>
Result check(Result result, Kind kind, std::string_view what) {
  if (result < 0) throw system_error(kind, what);
  return result;
}

// A warning or an error in a report. `file` is empty when it concerns the whole job.
struct Problem {
  std::string file;
  std::string kind;
  std::string message;
};

Problem problem_with(std::string file, const Error& error);

}  // namespace fw
