// What a test can have go wrong on the wire. Faults strike SENDs as they arrive, with the WRITEs before them.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

namespace fw::sim {

enum class Fault {
  none,
  sever,       // The connection breaks.
  stall,       // The connection stays up and carries nothing more.
  duplicate,   // The SEND arrives twice.
  stale,       // This connection's earliest SEND arrives again, ahead of this one.
  replay,      // The latest SEND of another connection arrives ahead of this one.
  garble,      // Four bytes of the SEND, from `offset`, become 0xff.
  flip,        // One bit of the WRITE changes, at `offset` or anywhere.
  lose_write,  // The WRITE is not placed, so its target still holds what it held before.
};

using Bytes = std::vector<std::byte>;

// One connection's dice. They depend only on the seed and on how many connections came before.
class Faults {
 public:
  Faults();

  std::mt19937_64& dice() { return dice_; }
  std::chrono::microseconds next_delay();
  Fault next_fault(bool follows_write);
  // What arrives in place of `message`.
  std::vector<Bytes> tamper(Fault fault, Bytes message);
  void flip_bit(std::span<std::byte> written);
  // Once the wire has lied, a broken rule may be the wire's doing.
  bool tampered() const { return tampered_; }

 private:
  const uint64_t connection_;
  const Fault chosen_;
  std::mt19937_64 dice_;
  uint64_t arrivals_ = 0;
  Bytes earliest_;
  bool tampered_ = false;
};

}  // namespace fw::sim
