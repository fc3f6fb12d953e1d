// framewire-image: describes, decodes and shrinks pictures for the client, over the socket on its standard
// input. OpenImageIO is slow to load and parses dozens of formats, so it is kept in a process of its own.
#include <OpenImageIO/deepdata.h>
#include <OpenImageIO/filesystem.h>
#include <OpenImageIO/imageio.h>
#include <OpenImageIO/strutil.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "media/helper/protocol.h"

namespace fw::media {
namespace {

constexpr rlim_t kMemoryBytes = rlim_t{4} << 30;
constexpr int kThumbnailSide = 360;

using Fields = std::array<std::string, kReplyFields>;

struct Refusal {
  Outcome outcome;
  std::string message;
};

// Only EXR has a display window. Other formats put the size of some original there.
OIIO::ImageSpec spec_of(const OIIO::ImageInput& input) {
  OIIO::ImageSpec spec = input.spec();
  if (input.format_name() != std::string_view("openexr")) spec.set_roi_full(spec.roi());
  return spec;
}

enum class Encoding : uint8_t { display, log, linear };

Encoding encoding_of(const OIIO::ImageInput& input) {
  const OIIO::ImageSpec& spec = input.spec();
  const std::string transfer = spec.get_string_attribute("dpx:Transfer");
  if (input.format_name() == std::string_view("cineon") || transfer == "Printing density" ||
      transfer == "Logarithmic") {
    return Encoding::log;
  }
  // Many writers call display-ready integers linear, so only floating point is believed to be.
  return spec.format.is_floating_point() ? Encoding::linear : Encoding::display;
}

float viewable(float value, Encoding encoding) {
  if (encoding == Encoding::display) return value;
  if (encoding == Encoding::log) {
    // Cineon: black at code 95, white at 685, and 300 codes to a decade of light.
    const auto light = [](float code) { return std::pow(10.F, (code - 685) / 300); };
    value = (light(value * 1023) - light(95)) / (1 - light(95));
  }
  constexpr float kKnee = 0.6F;  // Highlights above it roll off instead of clipping.
  if (value > kKnee) value = kKnee + (1 - kKnee) * std::tanh((value - kKnee) / (1 - kKnee));
  return std::pow(std::max(value, 0.F), 1 / 2.2F);
}

// Averages the pixels of a picture, as they are decoded, into a small one of its display window.
class Thumbnail {
 public:
  explicit Thumbnail(const OIIO::ImageInput& input) : spec_(spec_of(input)), encoding_(encoding_of(input)) {
    scale_ = std::min(1.0, double{kThumbnailSide} / std::max(spec_.full_width, spec_.full_height));
    width_ = static_cast<int>(std::ceil(spec_.full_width * scale_));
    height_ = static_cast<int>(std::ceil(spec_.full_height * scale_));
    sums_.resize(static_cast<size_t>(width_) * height_);
  }

  void add_row(int y, const float* pixels, int channels) {
    const double row = (double{0} + y - spec_.full_y) * scale_;
    for (int x = 0; x < spec_.width && row >= 0 && row < height_; ++x, pixels += channels) {
      const double column = (double{0} + spec_.x + x - spec_.full_x) * scale_;
      if (column < 0 || column >= width_) continue;
      auto& sum = sums_[static_cast<size_t>(row) * width_ + static_cast<size_t>(column)];
      for (int colour = 0; colour < 3; ++colour) {
        const float value = pixels[channels == 3 ? colour : 0];
        if (std::isfinite(value)) sum[colour] += value;
      }
      ++sum[3];
    }
  }

  std::string jpeg_base64() const {
    std::vector<float> pixels;
    for (const auto& sum : sums_) {
      for (int colour = 0; colour < 3; ++colour)
        pixels.push_back(viewable(sum[colour] / std::max(sum[3], 1.F), encoding_));
    }
    OIIO::ImageSpec spec(width_, height_, 3, OIIO::TypeDesc::UINT8);
    spec.attribute("compression", "jpeg:78");
    OIIO::Filesystem::IOVecOutput memory;
    const auto output = OIIO::ImageOutput::create("jpg", &memory);
    if (!output || !output->open("thumbnail.jpg", spec) ||
        !output->write_image(OIIO::TypeDesc::FLOAT, pixels.data()) || !output->close()) {
      throw Refusal{Outcome::cannot, "cannot make a JPEG"};
    }
    return OIIO::Strutil::base64_encode(
        {reinterpret_cast<const char*>(memory.buffer().data()), memory.buffer().size()});
  }

 private:
  OIIO::ImageSpec spec_;
  Encoding encoding_;
  double scale_ = 1;
  int width_ = 0;
  int height_ = 0;
  std::vector<std::array<float, 4>> sums_;  // Red, green, blue, and how many pixels.
};

// A band of rows at a time, so that memory follows the width and not the area.
void decode(OIIO::ImageInput& input, int part, int level, Thumbnail* thumbnail) {
  const OIIO::ImageSpec spec = input.spec_dimensions(part, level);
  const int channels = thumbnail == nullptr ? spec.nchannels : spec.nchannels >= 3 ? 3 : 1;
  const int band = std::min(spec.height, spec.tile_width > 0 ? spec.tile_height : 256);
  const size_t row_values = static_cast<size_t>(spec.width) * channels;
  // To prove that it decodes, the file's own sample type will do, and the widest of those takes two floats.
  const OIIO::TypeDesc type = thumbnail == nullptr ? OIIO::TypeDesc::UNKNOWN : OIIO::TypeDesc::FLOAT;
  const auto rows = std::make_unique_for_overwrite<float[]>(  // NOLINT(*-avoid-c-arrays)
      2 * row_values * band * std::max(spec.depth, 1));
  for (int y = spec.y; y < spec.y + spec.height; y += band) {
    const int end = std::min(y + band, spec.y + spec.height);
    const bool read = spec.tile_width > 0
                          ? input.read_tiles(part, level, spec.x, spec.x + spec.width, y, end, spec.z,
                                             spec.z + spec.depth, 0, channels, type, rows.get())
                          : input.read_scanlines(part, level, y, end, spec.z, 0, channels, type, rows.get());
    if (!read) throw Refusal{Outcome::damaged, input.geterror()};
    for (int row = y; row < end && thumbnail != nullptr; ++row) {
      thumbnail->add_row(row, &rows[(row - y) * row_values], channels);
    }
  }
}

void decode_all(OIIO::ImageInput& input) {
  for (int part = 0; input.seek_subimage(part, 0); ++part) {
    for (int level = 0; input.seek_subimage(part, level); ++level) {
      OIIO::DeepData samples;
      if (!input.spec().deep) {
        decode(input, part, level, nullptr);
      } else if (!input.read_native_deep_image(part, level, samples)) {
        throw Refusal{Outcome::damaged, input.geterror()};
      }
    }
  }
}

void describe(const OIIO::ImageSpec& spec, Fields& reply) {
  constexpr size_t kMostChannelsNamed = 8;
  reply[kWidth] = std::to_string(spec.full_width);
  reply[kHeight] = std::to_string(spec.full_height);
  for (size_t index = 0; index < std::min(spec.channelnames.size(), kMostChannelsNamed); ++index) {
    reply[kChannels] += (index == 0 ? "" : ",") + spec.channelnames[index].substr(0, 64);
  }
  if (spec.channelnames.size() > kMostChannelsNamed) reply[kChannels] += ",...";
  const int bits = spec.get_int_attribute("oiio:BitsPerSample", static_cast<int>(spec.format.size() * 8));
  reply[kDepth] = std::to_string(bits) + (spec.format.is_floating_point() ? "-bit float" : "-bit");
  reply[kCompression] = spec.get_string_attribute("compression").substr(0, 64);
}

void perform(Task task, const std::string& path, Fields& reply) {
  const auto input = OIIO::ImageInput::open(path);
  if (!input) {
    const std::string why = OIIO::geterror();
    const bool has_reader = OIIO::ImageInput::create(OIIO::Filesystem::extension(path, false)) != nullptr;
    OIIO::geterror();
    throw Refusal{has_reader ? Outcome::unopened : Outcome::cannot, why};
  }
  describe(spec_of(*input), reply);
  if (task == Task::decode) decode_all(*input);
  if (task == Task::thumbnail && !input->spec().deep) {
    Thumbnail thumbnail(*input);
    decode(*input, 0, 0, &thumbnail);
    reply[kJpegBase64] = thumbnail.jpeg_base64();
  }
}

std::string answer(std::string_view request) {
  Fields reply;
  Refusal result{Outcome::done, ""};
  try {
    perform(static_cast<Task>(request[0]), std::string(request.substr(1)), reply);
  } catch (const Refusal& refusal) {
    result = refusal;
  } catch (const std::bad_alloc&) {
    result = {Outcome::cannot, "it needs more memory than the image helper may use"};
  } catch (const std::exception& exception) {
    result = {Outcome::cannot, exception.what()};
  }
  reply[kOutcome] = static_cast<char>(result.outcome);
  reply[kMessage] = result.message.substr(0, std::min<size_t>(result.message.find('\n'), 400));
  std::string packet;
  for (const std::string& field : reply) packet.append(field.substr(0, field.find('\0'))).push_back('\0');
  return packet;
}

void limit(int resource, rlim_t most) {
  rlimit now{};
  getrlimit(resource, &now);
  now.rlim_cur = now.rlim_max = std::min(now.rlim_cur, most);
  setrlimit(resource, &now);
}

}  // namespace
}  // namespace fw::media

int main() {
  using namespace fw::media;
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  // A sanitizer's shadow memory would count against it.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  limit(RLIMIT_DATA, kMemoryBytes);
#endif
  limit(RLIMIT_CORE, 0);
  // The client runs one helper for each core.
  OIIO::attribute("threads", 1);
  OIIO::attribute("exr_threads", -1);

  std::vector<char> request(kMostPacketBytes);
  ssize_t length = 0;
  while ((length = recv(0, request.data(), request.size(), 0)) > 0) {
    const std::string reply = answer({request.data(), static_cast<size_t>(length)});
    if (send(0, reply.data(), reply.size(), MSG_NOSIGNAL) < 0) return 1;
  }
  if (length < 0) std::fputs("framewire runs this program; it is of no use by itself\n", stderr);
  return length < 0 ? 2 : 0;
}
