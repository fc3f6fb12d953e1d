// A parcel: extents of one or many files, each padded to a block, and a sealed table that describes them.
#pragma once

#include "transport/cipher.h"
#include "transport/link.h"

namespace fw {

// `buffer` starts with the padded extents. Seals in place, and returns the parcel's length.
// Without `encrypt`, only the table is sealed.
uint32_t seal_parcel(Bytes buffer, std::span<const wire::Extent> extents, LaneKeys& keys, uint64_t sequence,
                     bool encrypt);

struct OpenedExtent {
  wire::Extent record;
  Bytes bytes;
};

// Opens a parcel into `plain`, which may be the parcel's own memory, and checks each extent's digest.
// Without `encrypt` the extents stay where they are. Throws peer_lost if anything was altered.
std::vector<OpenedExtent> open_parcel(Bytes parcel, uint8_t* plain, LaneKeys& keys, uint64_t sequence,
                                      bool encrypt);

}  // namespace fw
