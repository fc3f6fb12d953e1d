// What a job came to, for people and for programs.
#pragma once

#include <optional>

#include "client/connect/routing.h"
#include "client/output/problem_log.h"
#include "media/mhl/seal.h"
#include "transfer/lanes/stalls.h"
#include "transfer/source/shard.h"

namespace fw {

class Summary : public ProblemLog {
 public:
  using ProblemLog::ProblemLog;

  std::string text() const;  // Empty if the job never began.
  std::string json() const;

  std::optional<Transport> transport;
  std::string why_tcp;
  std::vector<RailUse> rails;
  bool encrypted = true;
  bool dry_run = false;
  bool selective = false;  // An option may have left part of the sources out.
  std::optional<Shard> shard;
  uint64_t sent = 0;
  uint64_t skipped = 0;
  uint64_t failed = 0;
  uint64_t total = 0;
  uint64_t bytes_sent = 0;
  uint64_t frames_sent = 0;
  std::vector<mhl::Sealed::Generation> generations;
  uint64_t reconnections = 0;
  bool we_send = true;
  const std::shared_ptr<StallSheet> stalls = std::make_shared<StallSheet>();
  std::vector<std::string> would_send;
  uint64_t would_send_bytes = 0;
};

}  // namespace fw
