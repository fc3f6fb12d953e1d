// framewire get.
#pragma once

#include "client/copy/job.h"

namespace fw {

// The sources are addresses on one host, and the destination is a folder here. Throws what ends the job. What
// ends one entry goes in the summary.
void get(const JobOptions& options, Console& console, Summary& summary, const std::stop_token& stop);

}  // namespace fw
