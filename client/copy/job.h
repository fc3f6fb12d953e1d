// What send and get share: the meaning of their options, and carrying a job through broken sessions.
#pragma once

#include "client/connect/dial.h"
#include "transfer/send/follower.h"
#include "transfer/source/shard.h"

namespace fw {

struct JobOptions : Routing {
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

// Notes in the summary what kind of job it is, and refuses what should not wait until the end to fail.
void begin_job(const JobOptions& options, const Remote& remote, Summary& summary);

pb::Request request_for(const JobOptions& options);

// These add what --mhl, --report and --dry-run imply.
ScanOptions scan_options_for(const JobOptions& options);
ExamineOptions examine_options_for(const JobOptions& options);

// Calls `session` again each time that it loses the peer, until it returns or `reached` has not risen for
// `retry_seconds`.
void persist(const std::function<void()>& session, const std::function<uint64_t()>& reached,
             double retry_seconds, const Dialler& dialler, Console& console, Summary& summary,
             const std::stop_token& stop);

}  // namespace fw
