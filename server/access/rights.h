// What a key may do. It is asked when a session begins, and again whenever the keys are reloaded.
#pragma once

#include "server/settings/config.h"

namespace fw {

enum class Right : uint8_t { none, see, read, write };

struct Access {
  std::string key_name;
  Key key;
  Right right = Right::none;
  std::string volume;
  bool unencrypted = false;
};

// Throws unless `config` allows it.
void authorise(const Config& config, const Access& access);

}  // namespace fw
