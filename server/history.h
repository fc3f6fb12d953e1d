// The records of the latest jobs, in SQLite. Nothing here throws: no job fails for want of a record.
#pragma once

#include <functional>

#include "storage/database.h"
#include "transfer/messages.pb.h"

namespace fw {

// The states of a job. It is `interrupted` if the same command would take it further.
namespace job_state {
inline constexpr const char* kQueued = "queued";
inline constexpr const char* kRunning = "running";
inline constexpr const char* kComplete = "complete";
inline constexpr const char* kFailed = "failed";
inline constexpr const char* kInterrupted = "interrupted";
inline constexpr const char* kRefused = "refused";
}  // namespace job_state

// `session` with the counts of the sessions before it added.
pb::JobRecord carried_on(const pb::JobRecord& earlier, pb::JobRecord session);

class History {
 public:
  explicit History(const std::string& path);

  // Empty if there is none.
  pb::JobRecord find(const std::string& key_name, const std::string& id);

  // Replaces the job's record, and forgets all but the latest `most`.
  void store(const pb::JobRecord& record, size_t most);

  // The latest first, for as long as `take` returns true.
  void each(const std::function<bool(pb::JobRecord)>& take);

 private:
  Database database_;
};

}  // namespace fw
