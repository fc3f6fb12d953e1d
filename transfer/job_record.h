// A job's record as JSON, which is the same for `framewire jobs` and for a volume's on_complete command.
#pragma once

#include "transfer/messages.pb.h"

namespace fw {

// One object. `path` is the job's folder on the service's host, and is left out if empty.
std::string job_as_json(const pb::JobRecord& job, const std::string& path = {});

}  // namespace fw
