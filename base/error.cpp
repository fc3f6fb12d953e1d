#include "base/error.h"

#include <array>
#include <system_error>

namespace fw {
namespace {

struct KindRow {
  Kind kind;
  std::string_view name;
  int exit_status;
};

constexpr auto kKinds = std::to_array<KindRow>({
    {Kind::unreadable, "unreadable", 1},
    {Kind::unsupported, "unsupported", 1},
    {Kind::changed, "changed", 1},
    {Kind::conflict, "conflict", 1},
    {Kind::bad_link, "bad_link", 1},
    {Kind::write_failed, "write_failed", 1},
    {Kind::mismatch, "mismatch", 1},
    {Kind::disk_full, "disk_full", 1},
    {Kind::internal, "internal", 1},
    {Kind::usage, "usage", 2},
    {Kind::no_key, "no_key", 3},
    {Kind::no_connection, "no_connection", 3},
    {Kind::not_admitted, "not_admitted", 3},
    {Kind::peer_lost, "peer_lost", 3},
    {Kind::protocol, "protocol", 3},
    {Kind::refused, "refused", 4},
    {Kind::interrupted, "interrupted", 130},
});

static_assert([] {
  for (size_t index = 0; index < kKinds.size(); ++index) {
    if (kKinds[index].kind != static_cast<Kind>(index)) return false;
  }
  return kKinds.back().kind == Kind::interrupted;
}());

}  // namespace

std::string_view name_of(Kind kind) {
  return kKinds.at(static_cast<size_t>(kind)).name;
}

Kind kind_named(std::string_view name) {
  for (const KindRow& row : kKinds) {
    if (row.name == name) return row.kind;
  }
  return Kind::internal;
}

int exit_status(Kind kind) {
  return kKinds.at(static_cast<size_t>(kind)).exit_status;
}

Error as_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  return {Kind::internal, exception.what()};
}

Error system_error(Kind kind, std::string_view what, int number) {
  if (kind == Kind::write_failed && (number == ENOSPC || number == EDQUOT)) kind = Kind::disk_full;
  return {kind, fmt::format("{}: {}", what, std::generic_category().message(number))};
}

Problem problem_with(std::string file, const Error& error) {
  return {std::move(file), std::string(name_of(error.kind())), error.what()};
}

}  // namespace fw

#ifdef __SANITIZE_THREAD__
// Copies of an Error share their text, under a count that libstdc++ keeps out of the sanitizer's sight.
extern "C" const char* __tsan_default_suppressions() {
  return "race:std::runtime_error::\n";
}
#endif
