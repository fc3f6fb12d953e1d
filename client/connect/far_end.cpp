#include "client/connect/far_end.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wordexp.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "transfer/conversation.h"
#include "transfer/handover.h"
#include "transport/link.h"
#include "transport/socket.h"

namespace fw {
namespace {

// For ssh to end by itself once its input has closed.
constexpr std::chrono::seconds kPartingTime{2};
constexpr std::chrono::milliseconds kPartingInterval{2};

constexpr int kShellCannotRun = 126;
constexpr int kShellCannotFind = 127;
constexpr int kSshFailed = 255;

std::vector<std::string> words_of(const std::string& command) {
  wordexp_t found{};
  const bool split = wordexp(command.c_str(), &found, WRDE_NOCMD) == 0;
  const Handle<wordexp_t, wordfree> owner(split ? &found : nullptr);
  if (!split || found.we_wordc == 0)
    fail(Kind::usage, "--ssh takes a program and its arguments, such as 'ssh -p 2222', not '{}'", command);
  return {found.we_wordv, found.we_wordv + found.we_wordc};
}

// The end to read, and the end to write.
std::pair<Fd, Fd> make_pipe() {
  std::array<int, 2> ends{};
  check(pipe2(ends.data(), O_CLOEXEC), Kind::internal, "pipe");
  return {Fd(ends[0]), Fd(ends[1])};
}

// A name may be only an alias in ssh's settings.
std::vector<Address> resolve_if_known(const std::string& host, uint16_t port, bool numeric) {
  try {
    return Address::resolve(host, port, numeric);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

FarEnd::FarEnd(Remote named, const Key& key, SshOptions options)
    : named_(std::move(named)), key_(key), options_(std::move(options)) {}

const Remote& FarEnd::reach(const pb::Request& request, const std::stop_token& stop) {
  // It prints nothing after its welcome, so anything to read is its end.
  if (service_ && !wait_for(pollfd{output_.get(), POLLIN, 0}, Clock::now())) return *service_;
  hang_up();
  spawn();
  pb::Invitation invitation;
  invitation.set_key(key_.text());
  invitation.set_folder(named_.folder);
  invitation.set_reading(request.has_pull());
  invitation.set_unencrypted(request.unencrypted());
  invitation.set_port(options_.data_port);
  write_handover(input_.get(), invitation);

  pb::Welcome welcome;
  // The first login may wait for a person to type a password.
  const Deadline deadline = first_mount_ ? Clock::now() + kSilenceLimit : kNever;
  if (!read_handover(output_.get(), welcome, deadline, stop)) explain_silence();
  if (welcome.has_fault())
    fail(error_from(welcome.fault()).kind(), "on {}: {}", named_.host, welcome.fault().message());
  if (!first_mount_) first_mount_ = welcome.mount();
  if (first_mount_ != welcome.mount())
    fail(Kind::no_connection, "on {}, {} is no longer mounted", named_.host, *first_mount_);
  return service_.emplace(Remote{.host = find_host(welcome, stop),
                                 .port = static_cast<uint16_t>(welcome.port()),
                                 .volume = welcome.volume(),
                                 .folder = welcome.folder()});
}

// The far shell sees only the program's name: the key and the path go through the pipe.
void FarEnd::spawn() {
  std::vector<std::string> words = words_of(options_.command);
  words.insert(words.end(), {named_.login, options_.program + " one-job"});
  std::vector<char*> arguments(words.size() + 1);
  std::transform(words.begin(), words.end(), arguments.begin(),
                 [](std::string& word) { return word.data(); });
  Fd its_input;
  Fd its_output;
  std::tie(its_input, input_) = make_pipe();
  std::tie(output_, its_output) = make_pipe();
  set_nonblocking(output_.get());

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  const Handle<posix_spawn_file_actions_t, posix_spawn_file_actions_destroy> actions_owner(&actions);
  posix_spawn_file_actions_adddup2(&actions, its_input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, its_output.get(), STDOUT_FILENO);
  // This program blocks the signals that must still end ssh.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const Handle<posix_spawnattr_t, posix_spawnattr_destroy> attributes_owner(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t started = 0;
  if (const int error =
          posix_spawnp(&started, arguments[0], &actions, &attributes, arguments.data(), environ)) {
    fail(Kind::no_connection, "{}; install ssh, or name another program with --ssh",
         system_error(Kind::no_connection, "cannot run " + words[0], error).what());
  }
  ssh_ = started;
}

void FarEnd::explain_silence() {
  const int status = hang_up();
  if (status == kShellCannotFind || status == kShellCannotRun) {
    fail(Kind::no_connection,
         "{} cannot run '{}'; install Framewire there, or give its path with --remote-program", named_.host,
         options_.program);
  }
  if (status == kSshFailed) fail(Kind::no_connection, "ssh could not log in to {}", named_.login);
  fail(Kind::no_connection, "'{} one-job' on {} ended with status {} before it was ready", options_.program,
       named_.host, status);
}

// The address that ssh arrived at is right unless there is translation on the way, and then the name is.
std::string FarEnd::find_host(const pb::Welcome& welcome, const std::stop_token& stop) const {
  const auto port = static_cast<uint16_t>(welcome.port());
  std::vector<Address> addresses = resolve_if_known(named_.host, port, false);
  for (const Address& reached : resolve_if_known(welcome.address(), port, true)) {
    const bool agreed =
        std::erase_if(addresses, [&](const Address& named) { return named.host() == reached.host(); }) > 0;
    addresses.insert(agreed ? addresses.begin() : addresses.end(), reached);
  }
  if (addresses.empty())
    fail(Kind::no_connection, "only ssh knows the name {}; give the host's own name or address", named_.host);
  try {
    return Address::of_peer(connect_tcp(addresses, stop).get()).host();
  } catch (const Error& error) {
    if (error.kind() != Kind::no_connection) throw;
    fail(Kind::no_connection,
         "ssh started framewired on {}, but its port {} cannot be reached, and the data does not go through "
         "ssh; open a port in the firewall and name it with --data-port",
         named_.host, port);
  }
}

// Returns ssh's exit status.
int FarEnd::hang_up() {
  service_.reset();
  input_ = {};
  if (ssh_ == 0) return 0;
  int status = 0;
  for (const Deadline limit = Clock::now() + kPartingTime; waitpid(ssh_, &status, WNOHANG) == 0;) {
    if (Clock::now() >= limit) kill(ssh_, Clock::now() < limit + kPartingTime ? SIGTERM : SIGKILL);
    std::this_thread::sleep_for(kPartingInterval);
  }
  ssh_ = 0;
  return WIFEXITED(status) ? WEXITSTATUS(status) : kSshFailed;
}

}  // namespace fw
