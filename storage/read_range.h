// Reading a file in order for its digest or hash, away from the lanes.
#pragma once

#include <functional>
#include <stop_token>

#include "storage/extent.h"

namespace fw {

// Shows each extent of the range to `take`, on this thread, while the next ones are being read. `from` is an
// extent's offset. Throws unreadable, or interrupted once `stop` is asked for.
void read_range(int fd, uint64_t from, uint64_t to, const std::stop_token& stop,
                const std::function<void(uint64_t offset, ConstBytes)>& take);

}  // namespace fw
