#include "base/child.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"

namespace fw {
namespace {

void connect_streams(posix_spawn_file_actions_t& actions, const Child::Setup& setup) {
  posix_spawn_file_actions_adddup2(&actions, setup.input, STDIN_FILENO);
  if (setup.output == Child::kNowhere) {
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  } else {
    posix_spawn_file_actions_adddup2(&actions, setup.output, STDOUT_FILENO);
  }
  if (!setup.apart) return;
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
}

// Undoes what SignalWatcher did. What nohup ignores stays ignored.
void restore_signals(posix_spawnattr_t& attributes) {
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  posix_spawnattr_setsigdefault(&attributes, &signals);
}

}  // namespace

Child::Child(std::vector<std::string> words, Setup setup) : apart_(setup.apart) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const Handle<posix_spawn_file_actions_t, posix_spawn_file_actions_destroy> own_actions(&actions);
  connect_streams(actions, setup);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const Handle<posix_spawnattr_t, posix_spawnattr_destroy> own_attributes(&attributes);
  restore_signals(attributes);
  posix_spawnattr_setflags(
      &attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | (apart_ ? POSIX_SPAWN_SETPGROUP : 0));

  std::vector<char*> arguments(words.size() + 1);
  std::transform(words.begin(), words.end(), arguments.begin(),
                 [](std::string& word) { return word.data(); });
  if (const int error = posix_spawnp(&pid_, arguments[0], &actions, &attributes, arguments.data(), environ))
    throw system_error(Kind::internal, "cannot run " + words[0], error);
}

Child::~Child() {
  if (status_) return;
  signal(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Child::signal(int number) const {
  if (!status_) kill(apart_ ? -pid_ : pid_, number);
}

std::optional<int> Child::status() {
  if (int found = 0; !status_ && waitpid(pid_, &found, WNOHANG) != 0) status_ = found;
  return status_;
}

}  // namespace fw
