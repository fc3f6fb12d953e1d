#include "client/connect/far_end.h"

#include <sys/wait.h>
#include <wordexp.h>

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
  invitation.set_manifest(will_seal_);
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
  Fd its_input;
  Fd its_output;
  std::tie(its_input, input_) = make_pipe();
  std::tie(output_, its_output) = make_pipe();
  set_nonblocking(output_.get());
  try {
    ssh_.emplace(std::move(words), Child::Setup{its_input.get(), its_output.get(), false});
  } catch (const Error& error) {
    fail(Kind::no_connection, "{}; install ssh, or name another program with --ssh", error.what());
  }
}

void FarEnd::explain_silence() {
  const int status = hang_up();
  if (status == kShellCannotFind || status == kShellCannotRun) {
    fail(Kind::no_connection,
         "{} cannot run '{}'; install Framewire there, or give its path with --remote-program", named_.host,
         options_.program);
  }
  if (status == kSshFailed)
    fail(Kind::no_connection,
         "ssh could not log in to {0}; check that 'ssh {0}' works, and give its options with --ssh",
         named_.login);
  fail(Kind::no_connection,
       "'{} one-job' on {} ended with status {} before it was ready; see what it printed above, or name "
       "another program with --remote-program",
       options_.program, named_.host, status);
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
  if (!ssh_) return 0;
  for (const Deadline limit = Clock::now() + kPartingTime; !ssh_->status();) {
    if (Clock::now() >= limit) ssh_->signal(Clock::now() < limit + kPartingTime ? SIGTERM : SIGKILL);
    std::this_thread::sleep_for(kPartingInterval);
  }
  const int status = ssh_->status().value_or(0);
  ssh_.reset();
  return WIFEXITED(status) ? WEXITSTATUS(status) : kSshFailed;
}

}  // namespace fw
