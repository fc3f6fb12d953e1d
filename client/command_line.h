// What the user typed. Only its source file includes CLI11, which is slow to compile.
#pragma once

#include "client/browse.h"
#include "client/copy/job.h"
#include "client/diagnose/doctor.h"
#include "client/diagnose/probe.h"
#include "client/inspect.h"

namespace fw {

enum class Command : uint8_t { send, get, ls, jobs, inspect, verify, probe, doctor };

struct CommandLine {
  // Nothing if it has printed the help or the version. Throws usage.
  static std::optional<CommandLine> parse(int count, char** arguments);

  Command command = Command::send;
  bool json = false;
  bool quiet = false;
  std::string source_list;  // The file that --files-from names.

  // Only those of the command are filled in.
  JobOptions job;
  BrowseOptions browse;
  InspectOptions inspect;
  std::string verify_target;
  ProbeOptions probe;
  DoctorOptions doctor;
};

}  // namespace fw
