// framewire send.
#pragma once

#include "client/copy/job.h"
#include "transfer/send/convoy.h"

namespace fw {

// What a job shares with others that send the same sources elsewhere.
struct Company {
  const SourceTree* tree = nullptr;
  Convoy* convoy = nullptr;
  size_t place = 0;
};

// Throws usage, saying what was probably meant.
void require_local_sources(const JobOptions& options);

SourceTree scan_sources(const JobOptions& options, const std::stop_token& stop);

// Throws what ends the job. What ends one entry goes in the summary.
void send(const JobOptions& options, Console& console, Summary& summary, const std::stop_token& stop,
          const Company& company = {});

}  // namespace fw
