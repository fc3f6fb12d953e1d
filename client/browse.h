// framewire ls and framewire jobs.
#pragma once

#include <stop_token>

#include "client/output/problem_log.h"
#include "media/names/frame_range.h"
#include "media/names/sequence.h"
#include "transfer/conversation.h"

namespace fw {

struct BrowseOptions {
  std::string address;
  std::string key_file;
  uint32_t past_jobs = 20;
};

struct Listing : ProblemLog {
  struct Clip {
    media::Sequence sequence;
    media::Spans missing;
    uint64_t bytes = 0;
    int64_t mtime = 0;  // Of its newest frame.
  };

  using ProblemLog::ProblemLog;

  std::string text() const;
  std::string json() const;

  std::vector<pb::Answer::VolumeRights> volumes;
  std::vector<Clip> clips;
  std::vector<OfferedEntry> others;  // By name.
};

struct JobList : ProblemLog {
  using ProblemLog::ProblemLog;

  std::string text() const;
  std::string json() const;

  std::vector<pb::JobRecord> jobs;  // Live ones, and then the latest first.
};

void list_files(const BrowseOptions& options, Listing& listing, const std::stop_token& stop);
void list_jobs(const BrowseOptions& options, JobList& list, const std::stop_token& stop);

}  // namespace fw
