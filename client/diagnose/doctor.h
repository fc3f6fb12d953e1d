// framewire doctor.
#pragma once

#include <optional>

#include "base/error.h"
#include "client/diagnose/disk_trial.h"
#include "client/output/console.h"
#include "transport/rdma/ports.h"

namespace fw {

struct DoctorOptions {
  std::optional<std::string> folder;
  uint64_t trial_bytes = 1 << 30;
};

struct Finding {
  // A warning costs speed or RDMA. A problem is something that is there and does not work.
  enum class Level : uint8_t { ok, warning, problem };

  Level level;
  std::string check;
  std::string subject;  // The port or the folder. Empty for the host.
  std::string message;
  std::string cure;
};

const char* name_of(Finding::Level level);

struct Diagnosis {
  struct Port : RdmaPort {
    std::vector<std::string> addresses;
  };

  explicit Diagnosis(Console& /*console*/) {}

  void end_with(const Error& cause);
  size_t count(Finding::Level level) const;
  int exit_status() const;
  std::string text() const;
  std::string json() const;

  std::vector<Finding> findings;
  std::vector<Port> ports;
  std::optional<DiskTrial> disk;
  std::optional<Kind> ended_by;
};

void diagnose(const DoctorOptions& options, Diagnosis& diagnosis, const std::stop_token& stop);

}  // namespace fw
