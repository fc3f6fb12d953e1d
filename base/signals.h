// Signals, taken on an ordinary thread where any code is safe.
#pragma once

#include <functional>
#include <initializer_list>
#include <thread>

#include "base/fd.h"

namespace fw {

// Make it before any other thread, which then inherit the blocked signals. A broken pipe and a file over
// its size limit become ordinary errors.
class SignalWatcher {
 public:
  SignalWatcher(std::initializer_list<int> signals, std::function<void(int)> on_signal);
  ~SignalWatcher();

 private:
  Fd signals_;
  Wakeup ending_;
  std::jthread thread_;
};

// For long work, between its steps.
void throw_if_interrupted(const std::stop_token& stop);

}  // namespace fw
