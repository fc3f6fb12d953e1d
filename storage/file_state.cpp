#include "storage/file_state.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <fstream>
#include <string>

namespace fw {
namespace {

// Cloned hosts share a machine id and unrelated ones share a name, so take both.
uint64_t host_number() {
  std::string machine;
  std::ifstream("/etc/machine-id") >> machine;
  utsname host{};
  uname(&host);
  return std::hash<std::string>()(machine + host.nodename);
}

}  // namespace

Digest FileState::identity() const {
  static const uint64_t host = host_number();
  const struct {
    uint64_t host, device, inode, size;
    Timestamp mtime, ctime;
  } fields{host, device, inode, size, mtime, ctime};
  return digest_of(ConstBytes(reinterpret_cast<const uint8_t*>(&fields), sizeof fields));
}

std::optional<FileState> state_of(int fd) {
  return state_of(fd, "", AT_EMPTY_PATH);
}

std::optional<FileState> state_of(int folder, const char* name, int flags) {
  struct statx found {};
  // On NFS, ask the server: the attribute cache can hide what another host wrote a minute ago.
  if (statx(folder, name, flags | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS, &found) != 0) return std::nullopt;
  return FileState{.device = uint64_t{found.stx_dev_major} << 32 | found.stx_dev_minor,
                   .inode = found.stx_ino,
                   .size = found.stx_size,
                   .allocated = found.stx_blocks * S_BLKSIZE,
                   .mtime = {found.stx_mtime.tv_sec, found.stx_mtime.tv_nsec},
                   .ctime = {found.stx_ctime.tv_sec, found.stx_ctime.tv_nsec},
                   .mode = found.stx_mode,
                   .links = found.stx_nlink};
}

}  // namespace fw
