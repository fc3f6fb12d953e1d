// The threads that do what a card does. All are named sim-card, so that a benchmark can leave them out.
#pragma once

#include <thread>

#include "device.h"
#include "faults.h"

namespace fw::sim {

// What crosses a connection's socket. Payload does not: the receiving card reads it from the sender's memory.
struct Message {
  enum class Type : uint8_t { request, accept, reject, ready, send, write, read, done };
  Type type{};
  bool is_inline = false;
  uint32_t length = 0;
  uint32_t rkey = 0;
  uint64_t source = 0;  // In the memory of the process that sent this message.
  uint64_t target = 0;
  sockaddr_in6 from{};
  sockaddr_in6 to{};
  uint8_t initiator_depth = 0;
  uint8_t responder_resources = 0;
  std::array<std::byte, kAcceptPrivateData> data{};  // Private data, zero padded, or inline payload.
};

bool transmit(const Fd& socket, const Message& message);

// Takes connection requests for a listening id, until it is destroyed.
class Listener {
 public:
  explicit Listener(Id& id);
  ~Listener();

 private:
  void run();

  Id& id_;
  Wakeup stop_;
  std::thread thread_;
};

// One end of a connection.
class Card {
 public:
  explicit Card(Id& id);
  ~Card() { stop(); }

  void ring() const { doorbell_.raise(); }
  // From here on the peer places nothing more of ours, so buffers may be reused.
  void hang_up() const;
  // Call without the device's lock.
  void stop();

 private:
  using Lock = std::unique_lock<std::mutex>;

  void run();
  bool working() const { return id_.qp && id_.qp->state == IBV_QPS_RTS; }
  void transmit_posted();
  void receive_all(Lock& lock);
  void handle(const Message& message, Lock& lock);
  void establish(std::span<const std::byte> private_data);
  void lose_peer();
  bool fetch(std::span<std::byte> into, const Message& message, Lock& lock);
  bool place_writes(Fault fault, Lock& lock);
  void take_send(const Message& message, Lock& lock);
  void take_done(const Message& message, Lock& lock);
  void acknowledge(uint64_t read_source = 0);

  Id& id_;
  pid_t peer_ = 0;
  Wakeup doorbell_;
  Faults faults_;
  std::vector<Message> unplaced_;  // WRITEs wait here for the SEND that follows them.
  size_t in_flight_ = 0;
  uint32_t unacknowledged_ = 0;
  bool established_ = false;
  bool ready_withheld_ = false;
  bool stalled_ = false;
  bool peer_gone_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace fw::sim
