// What send and get share: the meaning of their options, and carrying a job through broken sessions.
#pragma once

#include "client/connect/dial.h"
#include "client/copy/send.h"

namespace fw {

pb::Request request_for(const SendOptions& options);

// These add what --mhl, --report and --dry-run imply.
ScanOptions scan_options_for(const SendOptions& options);
ExamineOptions examine_options_for(const SendOptions& options);

// Calls `session` again each time that it loses the peer, until it returns or `reached` has not risen for
// `retry_seconds`.
void persist(const std::function<void()>& session, const std::function<uint64_t()>& reached,
             double retry_seconds, const Dialler& dialler, Console& console, Summary& summary,
             const std::stop_token& stop);

}  // namespace fw
