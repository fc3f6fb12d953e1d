// The command channel's framing finds the same messages however the stream is cut up.
#include "input.h"
#include "transport/channel.h"

namespace fw {
namespace {

std::vector<std::string> messages_in(ConstBytes bytes, size_t step) {
  std::vector<std::string> messages;
  std::string pending;
  try {
    for (Input input(bytes); !input.empty();) {
      const ConstBytes arrived = input.take(step);
      std::string_view stream = pending.append(arrived.begin(), arrived.end());
      while (const std::optional<std::string_view> message = take_message(stream))
        messages.emplace_back(*message);
      pending.erase(0, pending.size() - stream.size());
    }
  } catch (const Error& error) {
    messages.emplace_back(error.what());
  }
  return messages;
}

}  // namespace

void fuzz(Input& input) {
  const size_t step = input.byte() + 1;
  const ConstBytes stream = input.take();
  insist(messages_in(stream, step) == messages_in(stream, SIZE_MAX), "messages do not depend on reads");
}

}  // namespace fw
