// The long-running receiver: its listeners, and a thread for each connection.
#pragma once

#include <stop_token>

#include "server/config.h"

namespace fw {

// Returns after `stop` is asked for, once every job has ended. Throws if it cannot start.
void run_service(const Config& config, const std::stop_token& stop);

}  // namespace fw
