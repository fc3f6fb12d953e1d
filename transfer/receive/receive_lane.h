// The receiving end of a lane: open, check digests, create, write, give the slot back.
#pragma once

#include "transfer/receive/committer.h"

namespace fw {

std::unique_ptr<LaneWork> make_receive_lane(LaneThread& thread, const ReceiveContext& context,
                                            Committer& committer);

}  // namespace fw
