// Writing the few small files that are not a job's payload.
#pragma once

#include <string_view>

namespace fw {

// Throws write_failed or disk_full, as "what: the cause".
void write_all(int fd, std::string_view bytes, std::string_view what);

}  // namespace fw
