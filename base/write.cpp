#include "base/write.h"

#include <unistd.h>

#include "base/error.h"

namespace fw {

void write_all(int fd, std::string_view bytes, std::string_view what) {
  while (!bytes.empty())
    bytes.remove_prefix(
        check(TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size())), Kind::write_failed, what));
}

}  // namespace fw
