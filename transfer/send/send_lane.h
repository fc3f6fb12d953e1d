// The sending end of a lane: pack, open, read, digest, seal, send.
#pragma once

#include "transfer/lanes/lane_thread.h"
#include "transfer/send/outgoing.h"

namespace fw {

// What a session's sending lanes share.
struct SendContext {
  Conversation& conversation;
  Helpers& helpers;
  Dealer& dealer;
  SendProgress& progress;
};

std::unique_ptr<LaneWork> make_send_lane(LaneThread& thread, const SendContext& context);

}  // namespace fw
