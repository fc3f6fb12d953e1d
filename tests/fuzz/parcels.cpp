// A parcel's table, from a peer that holds the key and lies, and from one that alters a parcel without it.
#include "input.h"
#include "storage/digest.h"
#include "transfer/lanes/parcel.h"

namespace fw {
namespace {

using wire::Extent;
using wire::Trailer;

// Any table, correctly sealed. A digest of zeros is put right, so that the checks after it are reached.
std::vector<uint8_t> sealed_by_a_liar(Input& input, LaneKeys& keys, bool encrypt) {
  Trailer trailer{.payload_bytes = input.byte() % 4 * kBlockBytes + input.byte()};
  std::vector<uint8_t> parcel(trailer.payload_bytes);
  for (int left = input.byte() % 8; left > 0; --left, ++trailer.extents) {
    auto extent = input.decode<Extent>();
    if (extent.digest == Digest{} && extent.length <= trailer.payload_bytes) {
      extent.digest = digest_of(ConstBytes(parcel).first(extent.length));
    }
    std::ranges::copy(wire::encode(extent), std::back_inserter(parcel));
  }
  const Bytes sealed = Bytes(parcel).subspan(encrypt ? 0 : trailer.payload_bytes);
  const auto error = input.decode<Trailer>();
  trailer.payload_bytes ^= error.payload_bytes;
  trailer.extents ^= error.extents;
  const auto head = wire::encode(trailer);
  trailer.tag =
      keys.cipher(0).seal(keys.nonce(0), ConstBytes(head).first(Trailer::kAuthenticatedBytes), sealed);
  std::ranges::copy(wire::encode(trailer), std::back_inserter(parcel));
  return {parcel.begin(), parcel.end()};  // With no spare capacity, so that an overrun shows.
}

}  // namespace

void fuzz(Input& input) {
  static LaneKeys keys(Secret{}, 0, true);
  const bool encrypt = input.byte() % 2;
  const uint8_t sequence = input.byte();
  const uint8_t from_end = input.byte();
  const uint8_t flipped = input.byte();
  std::vector<uint8_t> parcel = sealed_by_a_liar(input, keys, encrypt);
  const std::vector<uint8_t> sent = parcel;
  parcel[parcel.size() - 1 - from_end % parcel.size()] ^= flipped;
  const bool altered = parcel != sent;

  const auto extents = open_parcel(parcel, parcel.data(), keys, sequence, encrypt);
  insist(sequence == 0, "a parcel opens only at its own place in the lane");
  insist(!(encrypt && altered), "an encrypted parcel that was altered does not open");
  const uint8_t* unclaimed = parcel.data();
  for (const OpenedExtent& extent : extents) {
    insist(extent.bytes.data() >= unclaimed, "extents do not overlap");
    unclaimed = extent.bytes.data() + round_up(extent.bytes.size());
    insist(unclaimed <= parcel.data() + parcel.size(), "an extent and its padding lie within the parcel");
    insist(std::ranges::count(extent.bytes, 0) == extent.record.length, "an extent holds what was sent");
  }
}

}  // namespace fw
