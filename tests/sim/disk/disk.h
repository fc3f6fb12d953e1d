// A disk that misbehaves, and a host that lacks things, for the files beneath one folder.
// docs/reliability.md lists the settings.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <span>
#include <string_view>

#include "settings.h"

// The definition of a function that this library hides.
#define NEXT(function) (fw::sim::next_definition<&(function)>(#function))

namespace fw::sim {

template <auto Function>
decltype(Function) next_definition(const char* name) {
  static const auto kNext = reinterpret_cast<decltype(Function)>(dlsym(RTLD_NEXT, name));
  return kNext;
}

const Settings& disk_settings();

// Whether the descriptor is of the folder that the setting `under` names, or of something beneath it.
bool is_simulated(int fd);

// Completes a request on a ring, by a message from another.
void post_completion(int ring_fd, unsigned result, uint64_t user_data);

}  // namespace fw::sim
