#include "faults.h"

#include <fmt/core.h>

#include <algorithm>

#include "device.h"

namespace fw::sim {
namespace {

// Shared by the process's connections, under the device's lock.
struct History {
  uint64_t connections = 0;
  uint64_t strikes = 0;
  std::map<uint64_t, Bytes> latest_by_connection;
};

History& history() {
  static auto* const kHistory = new History;
  return *kHistory;
}

Fault chosen_fault() {
  const std::map<std::string_view, Fault> named{{"", Fault::none},
                                                {"sever", Fault::sever},
                                                {"stall", Fault::stall},
                                                {"duplicate", Fault::duplicate},
                                                {"stale", Fault::stale},
                                                {"replay", Fault::replay},
                                                {"garble", Fault::garble},
                                                {"flip", Fault::flip},
                                                {"lose-write", Fault::lose_write}};
  const auto found = named.find(settings().text("fault"));
  if (found == named.end())
    abort_with(fmt::format("sim-verbs: no fault is named '{}'", settings().text("fault")));
  return found->second;
}

const Bytes* latest_of_another(uint64_t connection) {
  for (const auto& [other, message] : history().latest_by_connection) {
    if (other != connection) return &message;
  }
  return nullptr;
}

}  // namespace

Faults::Faults()
    : connection_(history().connections++),
      chosen_(chosen_fault()),
      dice_(settings().number("seed") << 20 | connection_) {}

// Mostly none, so that bursts and pauses both occur.
std::chrono::microseconds Faults::next_delay() {
  static const uint64_t kLongest = settings().number("delay-us");
  return std::chrono::microseconds(kLongest && dice_() % 4 == 0 ? dice_() % kLongest : 0);
}

Fault Faults::next_fault(bool follows_write) {
  if (chosen_ == Fault::none) return Fault::none;
  const bool due = ++arrivals_ >= settings().number("at") && dice_() % settings().number("one-in", 1) == 0;
  const bool possible = chosen_ == Fault::stale ? !earliest_.empty()
                        : chosen_ == Fault::replay
                            ? latest_of_another(connection_) != nullptr
                            : follows_write || (chosen_ != Fault::flip && chosen_ != Fault::lose_write);
  if (!due || !possible || history().strikes >= settings().number("times", 1)) return Fault::none;
  ++history().strikes;
  tampered_ = true;
  say(fmt::format("sim-verbs: struck: {} at message {} of connection {}", settings().text("fault"), arrivals_,
                  connection_));
  return chosen_;
}

std::vector<Bytes> Faults::tamper(Fault fault, Bytes message) {
  if (earliest_.empty()) earliest_ = message;
  if (chosen_ == Fault::replay) history().latest_by_connection[connection_] = message;
  std::vector<Bytes> arriving;
  if (fault == Fault::duplicate) arriving.push_back(message);
  if (fault == Fault::stale) arriving.push_back(earliest_);
  if (fault == Fault::replay) arriving.push_back(*latest_of_another(connection_));
  if (fault == Fault::garble) {
    const size_t offset = std::min<size_t>(settings().number("offset"), message.size());
    std::fill_n(message.data() + offset, std::min<size_t>(4, message.size() - offset), std::byte{0xff});
  }
  arriving.push_back(std::move(message));
  return arriving;
}

void Faults::flip_bit(std::span<std::byte> written) {
  written[settings().number("offset", dice_()) % written.size()] ^= std::byte{1} << dice_() % 8;
}

}  // namespace fw::sim
