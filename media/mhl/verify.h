// Checks a folder against its manifests. It opens only what it finds by walking the folder, never a path
// that a manifest gives.
#pragma once

#include <atomic>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"

namespace fw::mhl {

// Other threads may read these while verify() runs.
struct VerifyProgress {
  std::atomic<uint64_t> files = 0;
  std::atomic<uint64_t> total_files = 0;
  std::atomic<uint64_t> bytes = 0;
  std::atomic<uint64_t> total_bytes = 0;
};

struct Verification {
  uint64_t manifests = 0;
  uint64_t verified = 0;
  uint64_t size_only = 0;  // Among `verified`: a legacy manifest had no hash for them.
  // Of the kinds altered, missing, new, bad_manifest and unreadable, in order of path.
  std::vector<Problem> problems;
};

// `target` is a folder, or one manifest without a chain. Refuses if it finds no manifest.
Verification verify(const std::string& target, VerifyProgress& progress, const std::stop_token& stop);

}  // namespace fw::mhl
