// What a lane needs of its medium: small notices both ways, and parcels into the peer's slots.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"
#include "storage/slots.h"
#include "transport/wire.h"

namespace fw {

// An extent, with room to describe the most files that can share it.
inline constexpr uint32_t kMostParcelExtents = kExtentBytes / kBlockBytes;
inline constexpr uint32_t kSlotBytes =
    kExtentBytes + round_up(kMostParcelExtents * wire::Extent::kBytes + wire::Trailer::kBytes);

// With fewer than two slots nothing overlaps. The most sizes a queue pair.
inline constexpr uint32_t kFewestSlots = 2;
inline constexpr uint32_t kMostSlots = 64;
inline constexpr uint32_t kMostLanes = 32;

// A peer whose process or path gives no sign of life for this long is lost.
inline constexpr std::chrono::seconds kSilenceLimit{20};

enum class Transport : uint8_t { tcp, rdma };

constexpr std::string_view name_of(Transport transport) {
  return transport == Transport::rdma ? "rdma" : "tcp";
}

// One end of an RDMA link, as it was negotiated. Empty for TCP.
struct LinkFacts {
  std::string port;       // As in "mlx5_0:1".
  std::string peer_port;  // Known only to the side that connected.
  std::string fabric;
  std::string firmware;
  double gigabits = 0;
  uint32_t mtu = 0;
  uint32_t initiator_depth = 0;  // The READs that it may issue, and that it serves.
  uint32_t responder_resources = 0;
};

class LinkEvents {
 public:
  virtual ~LinkEvents() = default;
  virtual void on_notice(const wire::Notice& notice) = 0;

  // A buffer given to write() may be used again. That is not delivery.
  virtual void on_buffer_free(uint32_t buffer) = 0;

  // Where the parcel that a `full` notice announces belongs. Throws if it may not be placed.
  virtual Bytes place_for(const wire::Notice& full) = 0;
};

// Used by one thread at a time, and never blocks. Destroy it before the slots that it was given.
class Link {
 public:
  explicit Link(bool connected_here) : connected_here_(connected_here) {}
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  bool connected_here() const { return connected_here_; }
  virtual Transport transport() const = 0;
  virtual int numa_node() const { return -1; }
  virtual LinkFacts facts() const { return {}; }

  virtual void send_from(const Slots& buffers) = 0;

  // Returns the key that lets the peer write there.
  virtual uint32_t receive_into(const Slots& slots) = 0;

  virtual void post(const wire::Notice& notice) = 0;

  // Places a buffer in the slot of `ring` that `full` names, and then delivers `full`.
  virtual void write(uint32_t buffer, const wire::Notice& full, const wire::Notice& ring) = 0;

  // Throws peer_lost when the link has broken.
  virtual void progress(LinkEvents& events) = 0;

  // Adds what to sleep on until progress() has more to do.
  virtual void watch(std::vector<pollfd>& watched) = 0;

 private:
  const bool connected_here_;
};

using Links = std::vector<std::unique_ptr<Link>>;

}  // namespace fw
