// What the host says of the volumes and the RDMA ports, for the metrics.
#pragma once

#include <future>

#include "server/settings/config.h"

namespace fw {

struct VolumeState {
  bool up = false;
  uint64_t free_bytes = 0;
  uint64_t size_bytes = 0;
};

// A volume that hangs is reported as down, and keeps one thread waiting however often it is asked about.
class VolumeWatch {
 public:
  std::map<std::string, VolumeState> look(const std::map<std::string, Volume>& volumes);

 private:
  std::mutex mutex_;
  std::map<std::filesystem::path, std::shared_future<VolumeState>> asked_;
};

struct PortState {
  std::string device;
  std::string port;
  bool active = false;
  double bytes_a_second = 0;
  std::map<std::string, double> counters;  // By the kernel's names.
};

std::vector<PortState> read_ports();

}  // namespace fw
