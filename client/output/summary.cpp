#include "client/output/summary.h"

#include "base/text.h"

namespace fw {

// A shorter job is mostly starting and finishing.
constexpr double kDiagnosableSeconds = 1;

std::string Summary::text() const {
  const uint64_t settled = sent + skipped + failed + would_send.size();
  if (!transport || (was_ended() && settled == 0 && bytes_sent == 0)) return {};
  std::string text;
  if (dry_run) {
    for (const std::string& path : would_send) text += printable(path) + '\n';
    text += fmt::format("Would {} {} ({}).", we_send ? "send" : "get", count_of(would_send.size(), "file"),
                        format_bytes(would_send_bytes));
  } else {
    text = fmt::format("{} {} ({}) in {} at {}/s over {}, {}.", we_send ? "Sent" : "Got",
                       count_of(sent, "file"), format_bytes(bytes_sent), format_duration(seconds()),
                       format_bytes(bytes_sent / seconds()), transport == Transport::rdma ? "RDMA" : "TCP",
                       encrypted ? "encrypted" : "not encrypted");
  }
  if (frames_sent > 0)
    text += fmt::format(" {} at {:.0f} fps.", count_of(frames_sent, "frame"), frames_sent / seconds());
  stalls->close();
  if (bytes_sent > 0 && stalls->totals().total() >= kDiagnosableSeconds) {
    const Bottleneck bottleneck = stalls->bottleneck(we_send);
    text += fmt::format(" Bottleneck: {} ({:.0f}% of the time).", bottleneck.text, 100 * bottleneck.share);
  }
  if (skipped > 0) text += fmt::format(" Skipped {} already there.", count_of(skipped, "equal file"));
  for (const mhl::Sealed::Generation& generation : generations)
    text += "\nWrote " + printable(generation.manifest.path);
  if (!errors().empty()) {
    const std::string unreached =
        settled < total ? fmt::format(", {} not sent", count_of(total - settled, "file")) : "";
    text +=
        fmt::format("\nNOT COMPLETE: {}{}. Keep the source.", count_of(errors().size(), "error"), unreached);
  } else if (shard && !dry_run) {
    text += fmt::format(
        "\nShard {} of {} is on the far disk, verified and flushed. Keep the source until the same command "
        "without --shard has checked the whole.",
        shard->number, shard->count);
  } else if (!dry_run) {
    text +=
        fmt::format("\n{} is on {} disk, verified and flushed.",
                    selective ? "All that was selected" : "Everything", we_send ? "the far" : "this host's");
  }
  if (!warnings().empty()) {
    text += fmt::format("\nSee the {} above{}.", count_of(warnings().size(), "warning"),
                        strict ? "; --strict makes that a failure" : "");
  }
  return text + '\n';
}

}  // namespace fw
