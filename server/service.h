// The long-running service: its listeners, and what it does on a signal.
#pragma once

#include <filesystem>

namespace fw {

// Returns after SIGTERM or SIGINT, once every job has ended. Throws if it cannot start. Call it before any
// thread has been started.
void run_service(const std::filesystem::path& config_file);

}  // namespace fw
