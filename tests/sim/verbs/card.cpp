#include "card.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <functional>

namespace fw::sim {
namespace {

using Type = Message::Type;

// So few messages always fit the socket's buffer, so two cards never block on each other.
constexpr size_t kWindow = 64;
// How long a WRITE waits for a SEND before it is placed anyway.
constexpr std::chrono::milliseconds kLinger{1};
constexpr int kRejectedByPeer = 28;

void record_cpu_seconds() {
  const char* path = std::getenv("FRAMEWIRE_SIM_CPU_FILE");
  if (!path) return;
  timespec used{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
  const Fd file(open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  require(dprintf(file.get(), "%ld.%09ld\n", used.tv_sec, used.tv_nsec) > 0,
          "FRAMEWIRE_SIM_CPU_FILE is writable");
}

// The thread blocks all signals from birth, since a card never takes one meant for the program.
std::thread start_thread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread([body = std::move(body)] {
    pthread_setname_np(pthread_self(), "sim-card");
    body();
    record_cpu_seconds();
  });
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

}  // namespace

bool transmit(const Fd& socket, const Message& message) {
  return send(socket.get(), &message, sizeof message, MSG_NOSIGNAL) > 0;
}

Listener::Listener(Id& id) : id_(id), thread_(start_thread([this] { run(); })) {}

Listener::~Listener() {
  stop_.raise();
  thread_.join();
}

void Listener::run() {
  std::array watched{stop_.watch(), pollfd{id_.socket.get(), POLLIN, 0}};
  while (wait_for(watched) && !watched[0].revents) {
    Fd socket(accept4(id_.socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
    Message request;
    if (!socket || !wait_for({socket.get(), POLLIN, 0}, Clock::now() + std::chrono::seconds(1)) ||
        recv(socket.get(), &request, sizeof request, 0) <= 0) {
      continue;
    }
    const std::lock_guard lock(device().mutex);
    Id* id = make_id(id_.channel, id_.context);
    id->stage = Id::Stage::requested;
    id->socket = std::move(socket);
    id->may_send = false;
    id->verbs = &device().context;
    id->route.addr.src_sin6 = request.to;
    id->route.addr.dst_sin6 = request.from;
    Event& event =
        raise_event(id_, RDMA_CM_EVENT_CONNECT_REQUEST, 0, {request.data.data(), kConnectPrivateData});
    event.listen_id = &id_;
    event.id = id;
    event.param.conn.initiator_depth = request.responder_resources;
    event.param.conn.responder_resources = request.initiator_depth;
  }
}

Card::Card(Id& id) : id_(id) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  getsockopt(id.socket.get(), SOL_SOCKET, SO_PEERCRED, &credentials, &size);
  peer_ = credentials.pid;
  thread_ = start_thread([this] { run(); });
}

void Card::hang_up() const {
  shutdown(id_.socket.get(), SHUT_RDWR);
}

void Card::stop() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(device().mutex);
    stopping_ = true;
  }
  hang_up();
  ring();
  thread_.join();
}

void Card::run() {
  Lock lock(device().mutex);
  while (!stopping_) {
    transmit_posted();
    std::array watched{doorbell_.watch(), pollfd{peer_gone_ ? -1 : id_.socket.get(), POLLIN, 0}};
    const bool lingering = !unplaced_.empty() || ready_withheld_;
    lock.unlock();
    const bool woken = wait_for(watched, lingering ? Clock::now() + kLinger : kNever);
    if (watched[0].revents) doorbell_.clear();
    lock.lock();
    if (watched[1].revents) receive_all(lock);
    if (woken) continue;
    if (ready_withheld_) establish({});
    if (place_writes(Fault::none, lock)) acknowledge();
  }
}

void Card::transmit_posted() {
  if (!working()) return;
  QueuePair& pair = *id_.queue_pair();
  if (peer_gone_ && !pair.sends.empty()) return pair.fail(IBV_WC_RETRY_EXC_ERR);
  for (; in_flight_ < std::min(pair.sends.size(), kWindow); ++in_flight_) {
    const Request& request = pair.sends[in_flight_];
    Message message{.type = request.opcode == IBV_WR_SEND         ? Type::send
                            : request.opcode == IBV_WR_RDMA_WRITE ? Type::write
                                                                  : Type::read,
                    .is_inline = !request.local.region,
                    .length = request.local.length,
                    .rkey = request.rkey,
                    .source = reinterpret_cast<uintptr_t>(request.local.data),
                    .target = request.remote_address};
    std::copy(request.inlined.begin(), request.inlined.end(), message.data.begin());
    transmit(id_.socket, message);
  }
}

void Card::receive_all(Lock& lock) {
  while (!stopping_) {
    Message message;
    const ssize_t size = recv(id_.socket.get(), &message, sizeof message, MSG_DONTWAIT);
    if (size == 0) return lose_peer();
    if (size < 0 && errno == ECONNRESET) continue;  // What the peer said before it left is still to be read.
    if (size < 0) return;
    if (const auto delay = faults_.next_delay(); delay.count()) {
      lock.unlock();
      std::this_thread::sleep_for(delay);
      lock.lock();
    }
    if (!stalled_) handle(message, lock);
    transmit_posted();
  }
}

void Card::handle(const Message& message, Lock& lock) {
  if (message.type == Type::reject) {
    id_.stage = Id::Stage::ended;
    raise_event(id_, RDMA_CM_EVENT_REJECTED, kRejectedByPeer, {message.data.data(), kRejectPrivateData});
  } else if (message.type == Type::accept && id_.qp->state == IBV_QPS_INIT) {
    id_.qp->state = IBV_QPS_RTS;
    transmit(id_.socket, {.type = Type::ready});
    establish(message.data);
  } else if (message.type == Type::ready) {
    // The first receive may complete before the accepting side hears that it is connected.
    ready_withheld_ = true;
    if (faults_.next_delay().count() == 0) establish({});
  } else if (!working()) {
    return;
  } else if (message.type == Type::write) {
    unplaced_.push_back(message);
  } else if (message.type == Type::send) {
    take_send(message, lock);
  } else if (message.type == Type::done) {
    take_done(message, lock);
  } else if (message.type == Type::read && place_writes(Fault::none, lock)) {
    acknowledge();
    const Range range =
        device().remote_range(id_.pd, message.rkey, message.target, message.length, IBV_ACCESS_REMOTE_READ);
    ++unacknowledged_;
    acknowledge(reinterpret_cast<uintptr_t>(range.data));
  }
}

void Card::establish(std::span<const std::byte> private_data) {
  ready_withheld_ = false;
  established_ = true;
  raise_event(id_, RDMA_CM_EVENT_ESTABLISHED, 0, private_data);
}

// The event leaves the queue pair as it is: receives are flushed only by rdma_disconnect or a failed send.
void Card::lose_peer() {
  peer_gone_ = true;
  unplaced_.clear();
  if (ready_withheld_) establish({});
  if (std::exchange(id_.stage, Id::Stage::ended) == Id::Stage::ended) return;
  if (established_) {
    raise_event(id_, RDMA_CM_EVENT_DISCONNECTED);
  } else {
    raise_event(id_, RDMA_CM_EVENT_REJECTED, -ECONNRESET);
  }
}

// Returns false if the bytes must not be used, because the connection ended before they were all read.
bool Card::fetch(std::span<std::byte> into, const Message& message, Lock& lock) {
  if (message.is_inline) {
    std::copy_n(message.data.begin(), into.size(), into.begin());
    return true;
  }
  lock.unlock();
  const iovec local{into.data(), into.size()};
  const iovec remote{reinterpret_cast<void*>(message.source), into.size()};
  const bool whole = process_vm_readv(peer_, &local, 1, &remote, 1, 0) == std::ssize(into);
  require(whole || errno != EPERM, "the two processes may read each other's memory");
  const bool hung_up = wait_for({id_.socket.get(), POLLRDHUP, 0}, Clock::now());
  if (!whole) hang_up();
  lock.lock();
  return whole && !hung_up && working();
}

// As late as is allowed, and in any order, as with relaxed ordering.
bool Card::place_writes(Fault fault, Lock& lock) {
  std::vector<Message> writes = std::exchange(unplaced_, {});
  std::shuffle(writes.begin(), writes.end(), faults_.dice());
  for (const Message& write : writes) {
    if (!working()) return false;
    ++unacknowledged_;
    if (fault == Fault::lose_write || write.length == 0) continue;
    const Range range =
        device().remote_range(id_.pd, write.rkey, write.target, write.length, IBV_ACCESS_REMOTE_WRITE);
    ++range.region->copies;
    const bool placed = fetch({range.data, range.length}, write, lock);
    --range.region->copies;
    device().changed.notify_all();
    if (!placed) return false;
    if (std::exchange(fault, Fault::none) == Fault::flip) faults_.flip_bit({range.data, range.length});
  }
  return true;
}

void Card::take_send(const Message& message, Lock& lock) {
  QueuePair& pair = *id_.queue_pair();
  // Checked on arrival: a receive that is posted while the WRITEs are placed comes too late.
  require(!pair.receives.empty() || faults_.tampered(), "a receive is posted for every SEND");
  const Fault fault = faults_.next_fault(!unplaced_.empty());
  if (fault == Fault::sever) return pair.fail(IBV_WC_RETRY_EXC_ERR);
  if (fault == Fault::stall) {
    stalled_ = true;
    return unplaced_.clear();
  }
  Bytes body(message.length);
  if (!place_writes(fault, lock) || !fetch(body, message, lock)) return;
  ++unacknowledged_;
  acknowledge();
  id_.may_send = true;
  for (const Bytes& arrived : faults_.tamper(fault, std::move(body))) {
    if (pair.receives.empty()) return pair.fail(IBV_WC_FATAL_ERR);
    const Range& buffer = pair.receives.front().local;
    require(arrived.size() <= buffer.length, "a SEND fits the receive that it meets");
    std::copy(arrived.begin(), arrived.end(), buffer.data);
    pair.complete_receive(arrived.size());
  }
}

void Card::take_done(const Message& message, Lock& lock) {
  QueuePair& pair = *id_.queue_pair();
  if (message.source) {
    const Range into = pair.sends.front().local;
    ++into.region->copies;
    const bool read = fetch({into.data, into.length}, message, lock);
    --into.region->copies;
    device().changed.notify_all();
    if (!read) return;
  }
  in_flight_ -= message.length;
  for (uint32_t done = 0; done < message.length; ++done) pair.complete_send();
}

void Card::acknowledge(uint64_t read_source) {
  if (unacknowledged_ == 0) return;
  transmit(id_.socket,
           {.type = Type::done, .length = std::exchange(unacknowledged_, 0), .source = read_source});
}

}  // namespace fw::sim
