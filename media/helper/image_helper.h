// The client's side of the OpenImageIO helper, which is installed beside the program.
#pragma once

#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "base/fd.h"
#include "media/helper/protocol.h"

namespace fw::media {

struct Picture {
  Outcome outcome = Outcome::cannot;
  std::string message;  // Unless it is done.
  uint32_t width = 0;
  uint32_t height = 0;
  std::string channels;
  std::string depth;
  std::string compression;
  std::string jpeg_base64;
};

// Any number of threads may ask at once, and each gets a process. One that crashes or overruns is replaced.
class ImageHelpers {
 public:
  explicit ImageHelpers(std::stop_token stop, std::string program = beside_this_program(),
                        Clock::duration time_limit = std::chrono::seconds(60));
  ~ImageHelpers();

  // A helper's failure is the outcome `lost`. Throws only when interrupted.
  Picture ask(Task task, const std::string& path);

  static std::string beside_this_program();

 private:
  class Process;

  const std::stop_token stop_;
  const std::string program_;
  const Clock::duration time_limit_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Process>> idle_;
};

}  // namespace fw::media
