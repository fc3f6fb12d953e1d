// One session of a job, from its request to its audit line.
#pragma once

#include "server/session/session.h"

namespace fw {

// Throws what ended it early, once that is on record.
void run_job(const Session& session, const pb::Request& request);

}  // namespace fw
