// Asking a device about itself, and the error conventions of verbs.
#pragma once

#include <infiniband/verbs.h>

#include "base/error.h"
#include "transport/link.h"
#include "transport/rdma/ports.h"

namespace fw {

// The peer sends at most one notice for each slot before it hears from us, and a hello or a ring.
inline constexpr uint32_t kReceiveDepth = kMostSlots + 1;
// A WRITE and a SEND for each slot. Completions can lag behind credits; a link's backlog takes up that slack.
inline constexpr uint32_t kSendDepth = 2 * kMostSlots;

// Most verbs return an errno, and Soft-iWARP's are negative.
inline void check_verb(int result, std::string_view what) {
  if (result != 0) throw system_error(Kind::peer_lost, what, result == -1 ? errno : std::abs(result));
}

constexpr uint32_t bytes_in(ibv_mtu mtu) {
  return mtu == 0 ? 0 : 128U << mtu;
}

// All but the GIDs.
RdmaPort query_port(ibv_context* context, uint8_t number);

}  // namespace fw
