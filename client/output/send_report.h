// What a send has to say about its frames once the bytes have moved.
#pragma once

#include "client/output/summary.h"
#include "transfer/source/examiner.h"

namespace fw {

// Turns what the checks found into warnings, and writes the page if `report_file` names one. `cause` is what
// ended the job early, if anything did.
void report_on_frames(Examiner& examiner, Summary& summary, const Error* cause,
                      const std::string& destination, const std::string& report_file,
                      const std::stop_token& stop);

// The page alone.
void write_transfer_report(Examiner& examiner, Summary& summary, const Error* cause,
                           const std::string& subject, const std::string& report_file,
                           const std::stop_token& stop);

}  // namespace fw
