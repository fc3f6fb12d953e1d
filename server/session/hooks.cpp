#include "server/session/hooks.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "server/log.h"
#include "transfer/job_record.h"

namespace fw {
namespace {

constexpr size_t kMostWaiting = 10'000;
constexpr size_t kLoggedOutputBytes = 1024;
constexpr std::chrono::milliseconds kCheckInterval{20};

// In a process group of its own, with signals as any program expects them.
pid_t spawn(std::vector<std::string> words, int input, int output) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const Handle<posix_spawn_file_actions_t, posix_spawn_file_actions_destroy> own_actions(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const Handle<posix_spawnattr_t, posix_spawnattr_destroy> own_attributes(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

  std::vector<char*> arguments(words.size() + 1);
  std::transform(words.begin(), words.end(), arguments.begin(),
                 [](std::string& word) { return word.data(); });
  pid_t child = 0;
  if (const int error = posix_spawn(&child, arguments[0], &actions, &attributes, arguments.data(), environ))
    throw system_error(Kind::internal, "cannot run " + words[0], error);
  return child;
}

// Throws unless the command ends with status 0.
void run(const Volume& volume, const std::string& summary, const std::stop_token& stop) {
  if (stop.stop_requested()) fail(Kind::interrupted, "the service stopped before its turn");
  // A file, so that a command which never reads it blocks nobody.
  const Fd input(check(memfd_create("summary", MFD_CLOEXEC), Kind::internal, "memfd_create"));
  check(pwrite(input.get(), summary.data(), summary.size(), 0), Kind::internal, "cannot write the summary");
  std::array<int, 2> ends{};
  check(pipe2(ends.data(), O_CLOEXEC), Kind::internal, "pipe");
  Fd output(ends[0]);
  const pid_t child = spawn(volume.on_complete, input.get(), Fd(ends[1]).get());

  const Deadline deadline = Clock::now() + volume.on_complete_limit;
  std::string said;
  const auto listen = [&](Deadline until) {
    if (!wait_for({output.get(), POLLIN, 0}, until) || !output) return;
    std::array<char, 1 << 16> bytes{};
    const ssize_t length = read(output.get(), bytes.data(), bytes.size());
    if (length <= 0) output = Fd();
    said.append(bytes.data(), std::max<ssize_t>(length, 0));
    said.erase(0, said.size() - std::min(said.size(), kLoggedOutputBytes));
  };
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (stop.stop_requested() || Clock::now() > deadline) {
      kill(-child, SIGKILL);
      waitpid(child, &status, 0);
      fail(Kind::interrupted, "killed, since {}: {}",
           stop.stop_requested() ? "the service stopped" : "it outran on_complete_seconds", said);
    }
    listen(Clock::now() + kCheckInterval);
  }
  listen(Clock::now());
  if (WIFSIGNALED(status)) fail(Kind::internal, "signal {}: {}", WTERMSIG(status), said);
  if (status != 0) fail(Kind::internal, "exit status {}: {}", WEXITSTATUS(status), said);
}

}  // namespace

Hooks::~Hooks() {
  stop_.request_stop();
  while (!idle()) std::this_thread::sleep_for(kCheckInterval);
}

void Hooks::job_completed(const Volume& volume, const pb::JobRecord& job) {
  if (volume.on_complete.empty()) return;
  if (unfinished_ >= kMostWaiting) return report(job, "too many commands are waiting");
  ++unfinished_;
  pool_.post([this, volume, job] {
    try {
      run(volume, job_as_json(job, join_path(volume.path.native(), job.folder())) + '\n', stop_.get_token());
      report(job, {});
    } catch (const std::exception& exception) {
      report(job, exception.what());
    }
    --unfinished_;
  });
}

void Hooks::report(const pb::JobRecord& job, const std::string& failure) {
  metrics_.count_hook(job.volume(), failure.empty());
  const LogFields fields{
      {"job", job.id()}, {"volume", job.volume()}, {"folder", job.folder()}, {"error", failure}};
  failure.empty() ? log_info("on_complete succeeded", fields) : log_warning("on_complete failed", fields);
}

}  // namespace fw
