#include "base/signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.h"

namespace fw {

SignalWatcher::SignalWatcher(std::initializer_list<int> signals, std::function<void(int)> on_signal) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  signals_ = Fd(check(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), Kind::internal, "signalfd"));
  thread_ = std::jthread([this, handle = std::move(on_signal)](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::array watched{pollfd{signals_.get(), POLLIN, 0}, ending_.watch()};
      wait_for(watched);
      signalfd_siginfo taken{};
      if (read(signals_.get(), &taken, sizeof taken) > 0) handle(static_cast<int>(taken.ssi_signo));
    }
  });
}

SignalWatcher::~SignalWatcher() {
  thread_.request_stop();
  ending_.raise();
}

void throw_if_interrupted(const std::stop_token& stop) {
  if (stop.stop_requested()) fail(Kind::interrupted, "interrupted");
}

}  // namespace fw
