// framewire send.
#pragma once

#include "client/summary.h"
#include "transfer/examiner.h"
#include "transfer/shard.h"

namespace fw {

struct SendOptions : Routing {
  std::vector<std::string> sources;
  std::string destination;
  std::string key_file;
  uint64_t bytes_a_second = 0;  // 0 is no cap.
  double retry_seconds = 120;
  bool unencrypted = false;
  bool overwrite = false;
  bool checksum = false;
  bool read_back = false;
  bool dry_run = false;
  bool ignore_space = false;
  bool strict = false;
  std::string report_file;
  std::optional<Shard> shard;
  ScanOptions scan;
  ExamineOptions examine;
};

// Throws what ends the job. What ends one entry goes in the summary.
void send(const SendOptions& options, Console& console, Summary& summary, const std::stop_token& stop);

}  // namespace fw
