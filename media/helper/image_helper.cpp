#include "media/helper/image_helper.h"

#include <sys/socket.h>

#include <array>
#include <filesystem>

#include "base/child.h"
#include "base/error.h"
#include "base/signals.h"
#include "base/text.h"

namespace fw::media {
namespace {

Picture parse_reply(std::string_view packet) {
  std::array<std::string, kReplyFields> fields;
  for (std::string& field : fields) {
    const size_t end = packet.find('\0');
    if (end == std::string_view::npos) fail(Kind::unsupported, "the image helper crashed");
    field = packet.substr(0, end);
    packet.remove_prefix(end + 1);
  }
  const auto number = [&](Reply field) {
    return static_cast<uint32_t>(std::strtoul(fields[field].c_str(), nullptr, 10));
  };
  return {static_cast<Outcome>(fields[kOutcome][0]),
          fields[kMessage],
          number(kWidth),
          number(kHeight),
          fields[kChannels],
          fields[kDepth],
          fields[kCompression],
          fields[kJpegBase64]};
}

}  // namespace

class ImageHelpers::Process {
 public:
  explicit Process(const std::string& program) {
    std::array<int, 2> ends{};
    check(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), Kind::unsupported,
          "socketpair");
    socket_ = Fd(ends[0]);
    const Fd theirs(ends[1]);
    // Decoders print what they please.
    child_.emplace(std::vector{program}, Child::Setup{theirs.get(), Child::kNowhere, true});
  }

  Picture ask(const std::string& request, Clock::duration time_limit, const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { shutdown(socket_.get(), SHUT_RDWR); });
    send(socket_.get(), request.data(), request.size(), MSG_NOSIGNAL);
    std::vector<char> packet(kMostPacketBytes);
    const Deadline deadline = Clock::now() + time_limit;
    ssize_t length = 0;
    while ((length = recv(socket_.get(), packet.data(), packet.size(), MSG_DONTWAIT)) < 0 &&
           errno == EAGAIN) {
      if (!wait_for(pollfd{socket_.get(), POLLIN, 0}, deadline)) {
        fail(Kind::unsupported, "the image helper took more than {}",
             format_duration(std::chrono::duration<double>(time_limit).count()));
      }
    }
    return parse_reply({packet.data(), static_cast<size_t>(std::max<ssize_t>(length, 0))});
  }

 private:
  Fd socket_;
  std::optional<Child> child_;
};

ImageHelpers::ImageHelpers(std::stop_token stop, std::string program, Clock::duration time_limit)
    : stop_(std::move(stop)), program_(std::move(program)), time_limit_(time_limit) {}

ImageHelpers::~ImageHelpers() = default;

std::string ImageHelpers::beside_this_program() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).replace_filename(kHelperName);
}

Picture ImageHelpers::ask(Task task, const std::string& path) {
  std::unique_ptr<Process> process;
  std::unique_lock lock(mutex_);
  if (!idle_.empty()) {
    process = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.unlock();
  try {
    if (!process) process = std::make_unique<Process>(program_);
    Picture picture = process->ask(static_cast<char>(task) + path, time_limit_, stop_);
    lock.lock();
    idle_.push_back(std::move(process));
    return picture;
  } catch (const Error& error) {
    throw_if_interrupted(stop_);
    return {.outcome = Outcome::lost, .message = error.what()};
  }
}

}  // namespace fw::media
