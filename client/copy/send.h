// framewire send.
#pragma once

#include "client/output/summary.h"
#include "transfer/send/convoy.h"
#include "transfer/send/follower.h"
#include "transfer/send/shard.h"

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
  std::vector<std::string> also;
  std::vector<std::string> also_keys;
  FollowOptions follow;
  ScanOptions scan;
  ExamineOptions examine;
};

// What a job shares with others that send the same sources elsewhere.
struct Company {
  const SourceTree* tree = nullptr;
  Convoy* convoy = nullptr;
  size_t place = 0;
};

SourceTree scan_sources(const SendOptions& options, const std::stop_token& stop);

// Throws what ends the job. What ends one entry goes in the summary.
void send(const SendOptions& options, Console& console, Summary& summary, const std::stop_token& stop,
          const Company& company = {});

}  // namespace fw
