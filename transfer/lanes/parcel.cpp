#include "transfer/lanes/parcel.h"

#include "base/error.h"
#include "storage/digest.h"

namespace fw {
namespace {

using wire::Extent;
using wire::Trailer;

ConstBytes authenticated(const wire::Encoded<Trailer>& trailer) {
  return ConstBytes(trailer).first(Trailer::kAuthenticatedBytes);
}

void require_intact(bool intact) {
  if (!intact) fail(Kind::peer_lost, "a parcel was damaged on its way; check the cables and the cards");
}

}  // namespace

uint32_t seal_parcel(Bytes buffer, std::span<const Extent> extents, LaneKeys& keys, uint64_t sequence,
                     bool encrypt) {
  Trailer trailer{.extents = static_cast<uint32_t>(extents.size())};
  for (const Extent& extent : extents) {
    const Bytes padded = buffer.subspan(trailer.payload_bytes, round_up(extent.length));
    std::fill(padded.begin() + extent.length, padded.end(), 0);
    trailer.payload_bytes += padded.size();
  }
  auto end = buffer.begin() + trailer.payload_bytes;
  for (const Extent& extent : extents) end = std::ranges::copy(wire::encode(extent), end).out;
  const Bytes sealed(buffer.begin() + (encrypt ? 0 : trailer.payload_bytes), end);
  trailer.tag =
      keys.cipher(sequence).seal(keys.nonce(sequence), authenticated(wire::encode(trailer)), sealed);
  return std::ranges::copy(wire::encode(trailer), end).out - buffer.begin();
}

std::vector<OpenedExtent> open_parcel(Bytes parcel, uint8_t* plain, LaneKeys& keys, uint64_t sequence,
                                      bool encrypt) {
  // The peer's card can still write to the parcel, so whatever describes it is copied out before it is
  // checked.
  require_intact(parcel.size() >= Trailer::kBytes);
  const auto trailer = wire::decode<Trailer>(parcel.last(Trailer::kBytes).data());
  require_intact(trailer.payload_bytes <= kExtentBytes && trailer.extents <= kMostParcelExtents);
  const size_t table_bytes = size_t{trailer.extents} * Extent::kBytes;
  require_intact(trailer.payload_bytes + table_bytes + Trailer::kBytes == parcel.size());

  std::vector<uint8_t> copied_table;
  Bytes sealed = parcel.first(trailer.payload_bytes + table_bytes);
  Bytes payload(plain, trailer.payload_bytes);
  if (!encrypt) {
    copied_table.assign(sealed.begin() + trailer.payload_bytes, sealed.end());
    sealed = copied_table;
    payload = parcel.first(trailer.payload_bytes);
    plain = copied_table.data();
  }
  require_intact(keys.cipher(sequence).open(keys.nonce(sequence), authenticated(wire::encode(trailer)),
                                            sealed, plain, trailer.tag));

  std::vector<OpenedExtent> extents;
  for (size_t at = sealed.size() - table_bytes; at < sealed.size(); at += Extent::kBytes) {
    const auto record = wire::decode<Extent>(plain + at);
    require_intact(record.length > 0 && round_up(record.length) <= payload.size());
    require_intact(digest_of(payload.first(record.length)) == record.digest);
    extents.push_back({record, payload.first(record.length)});
    payload = payload.subspan(round_up(record.length));
  }
  return extents;
}

}  // namespace fw
