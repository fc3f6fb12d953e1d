#include "server/session/hooks.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "server/log.h"
#include "transfer/job_record.h"

namespace fw {
namespace {

constexpr size_t kMostWaiting = 10'000;
constexpr size_t kLoggedOutputBytes = 1024;
constexpr std::chrono::milliseconds kCheckInterval{20};

// Throws unless the command ends with status 0.
void run(const Volume& volume, const std::string& summary, const std::stop_token& stop) {
  if (stop.stop_requested()) fail(Kind::interrupted, "the service stopped before its turn");
  // A file, so that a command which never reads it blocks nobody.
  const Fd input(check(memfd_create("summary", MFD_CLOEXEC), Kind::internal, "memfd_create"));
  check(pwrite(input.get(), summary.data(), summary.size(), 0), Kind::internal, "cannot write the summary");
  Fd output;
  Fd its_output;
  std::tie(output, its_output) = make_pipe();
  Child child(volume.on_complete, {.input = input.get(), .output = its_output.get(), .apart = true});
  its_output = {};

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
  while (!child.status()) {
    if (stop.stop_requested() || Clock::now() > deadline) {
      fail(Kind::interrupted, "killed, since {}: {}",
           stop.stop_requested() ? "the service stopped" : "it outran on_complete_seconds", said);
    }
    listen(Clock::now() + kCheckInterval);
  }
  listen(Clock::now());
  const int status = child.status().value_or(0);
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
