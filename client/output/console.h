// What a person sees on standard error: notes, and progress as a bar on a terminal or as lines elsewhere.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/fd.h"

namespace fw {

struct ProgressSample {
  uint64_t files_done = 0;
  uint64_t files = 0;
  uint64_t bytes_done = 0;
  uint64_t bytes = 0;
  // Of sequences. If there are any, progress speaks of them.
  uint64_t frames_done = 0;
  uint64_t frames = 0;
  uint64_t frame_bytes = 0;
  // While frames are still being written, there are no totals.
  bool following = false;
  std::optional<int64_t> playable_through;
};

// Any thread may use it. Text may hold any bytes.
class Console {
 public:
  explicit Console(bool quiet);

  // For one of several jobs: each line carries the label, and there is no bar.
  Console(const Console& parent, const std::string& label)
      : quiet_(parent.quiet_), terminal_(false), label_(label + ": ") {}

  void note(const std::string& text);
  void alarm(const std::string& text);  // Shown even when quiet.

  // Shows progress for as long as it lives.
  class Meter {
   public:
    Meter(Console& console, std::function<ProgressSample()> sample);
    ~Meter();

   private:
    void run(const std::stop_token& stop);
    std::string describe(const ProgressSample& sample);

    Console& console_;
    const std::function<ProgressSample()> sample_;
    std::deque<std::pair<Deadline, uint64_t>> recent_;
    std::jthread thread_;
  };

 private:
  void draw(const std::string& bar);

  const bool quiet_;
  const bool terminal_;
  const std::string label_;
  std::mutex mutex_;
  bool bar_shown_ = false;
};

}  // namespace fw
