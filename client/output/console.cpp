#include "client/output/console.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"

namespace fw {
namespace {

constexpr std::chrono::milliseconds kBarInterval{100};
constexpr std::chrono::milliseconds kLineInterval{5000};
constexpr std::chrono::seconds kRateWindow{10};
constexpr size_t kMostBarCells = 30;
constexpr std::string_view kEraseLine = "\r\x1b[K";

size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

bool is_terminal() {
  const char* kind = getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

double fraction_done(const ProgressSample& sample) {
  if (sample.bytes == 0) return sample.files == 0 ? 1 : static_cast<double>(sample.files_done) / sample.files;
  return std::min(1.0, static_cast<double>(sample.bytes_done) / sample.bytes);
}

// A line that wraps cannot be erased, so the bar takes only the room that the text leaves.
std::string with_bar(const std::string& text, double fraction) {
  const size_t columns = terminal_columns() - 1;
  if (columns < text.size() + 8) return text.substr(0, columns);
  const size_t cells = std::min(kMostBarCells, columns - text.size() - 3);
  return fmt::format("[{:-<{}}] {}", std::string(static_cast<size_t>(fraction * cells), '#'), cells, text);
}

}  // namespace

Console::Console(bool quiet) : quiet_(quiet), terminal_(is_terminal()) {}

void Console::note(const std::string& text) {
  if (!quiet_) alarm(text);
}

void Console::alarm(const std::string& text) {
  const std::lock_guard lock(mutex_);
  const std::string line = fmt::format(
      "{}framewire: {}\n", std::exchange(bar_shown_, false) ? kEraseLine : "", printable(label_ + text));
  std::fputs(line.c_str(), stderr);
}

void Console::draw(const std::string& bar) {
  const std::lock_guard lock(mutex_);
  if (std::exchange(bar_shown_, !bar.empty()) || !bar.empty())
    std::fputs(fmt::format("{}{}", kEraseLine, bar).c_str(), stderr);
}

Console::Meter::Meter(Console& console, std::function<ProgressSample()> sample)
    : console_(console), sample_(std::move(sample)) {
  if (!console_.quiet_) thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

Console::Meter::~Meter() {
  thread_ = {};
  console_.draw({});
}

void Console::Meter::run(const std::stop_token& stop) {
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex);
  recent_.emplace_back(Clock::now(), 0);
  while (!stopped.wait_for(lock, stop, console_.terminal_ ? kBarInterval : kLineInterval,
                           [&] { return stop.stop_requested(); })) {
    const ProgressSample sample = sample_();
    const std::string text = describe(sample);
    if (console_.terminal_) {
      console_.draw(sample.following ? text.substr(0, terminal_columns() - 1)
                                     : with_bar(text, fraction_done(sample)));
    } else {
      console_.note(text);
    }
  }
}

std::string Console::Meter::describe(const ProgressSample& sample) {
  const Deadline now = Clock::now();
  const uint64_t done = std::min(sample.bytes_done, sample.bytes);
  while (recent_.size() > 1 && now - recent_.front().first > kRateWindow) recent_.pop_front();
  const auto [then, done_then] = recent_.front();
  recent_.emplace_back(now, done);
  const double rate = static_cast<double>(done - std::min(done, done_then)) /
                      std::chrono::duration<double>(now - then).count();
  if (sample.following) {
    const std::string playable =
        sample.playable_through ? fmt::format("  playable through frame {}", *sample.playable_through) : "";
    return fmt::format("following  {}  {}/s{}", count_of(sample.frames_done, "frame"), format_bytes(rate),
                       playable);
  }
  const std::string left = done == sample.bytes ? "flushing"
                           : rate > 0           ? format_duration((sample.bytes - done) / rate) + " left"
                                                : "waiting";
  if (sample.frame_bytes > 0) {
    // From the bytes, since frames are acknowledged in bursts.
    return fmt::format("{:3}%  {}/{} frames  {:.0f} fps  {}/s  {}",
                       static_cast<int>(100 * fraction_done(sample)), sample.frames_done, sample.frames,
                       rate * sample.frames / sample.frame_bytes, format_bytes(rate), left);
  }
  return fmt::format("{:3}%  {}/{} files  {}  {}/s  {}", static_cast<int>(100 * fraction_done(sample)),
                     sample.files_done, sample.files, format_bytes(done), format_bytes(rate), left);
}

}  // namespace fw
