// What the service tells Prometheus. Labels hold only names from the configuration and fixed words.
#pragma once

#include <memory>
#include <string>

#include "server/access/admission.h"
#include "server/monitor/host_state.h"

namespace fw {

// Into a volume, or out of it.
enum class Direction : uint8_t { in, out };

constexpr const char* name_of(Direction direction) {
  return direction == Direction::in ? "in" : "out";
}

// Any thread may use it.
class Metrics {
  struct Families;

 public:
  // The series of one key, volume, transport and direction.
  class Series {
   public:
    virtual ~Series() = default;
    virtual void count_bytes(uint64_t bytes) = 0;
    virtual void count_file(Verdict verdict) = 0;
    virtual void count_frame() = 0;
    virtual void count_stall(Stall stall, double seconds) = 0;
    virtual void time_disk(double seconds) = 0;
    virtual void time_flush(double seconds) = 0;
  };

  // What is looked at rather than counted.
  struct Readings {
    Admission::Load load;
    Limits limits;
    std::map<std::string, VolumeState> volumes;
    std::vector<PortState> ports;
  };

  Metrics();
  ~Metrics();

  // Makes every series that these settings allow, since one that first appears at 1 shows no increase.
  void expect(const Config& config);

  std::unique_ptr<Series> series(const std::string& volume, const std::string& key, Transport transport,
                                 Direction direction);

  void count_job(const std::string& volume, const std::string& key, const std::string& outcome);
  void count_reconnection(const std::string& key);
  void count_fallback(const std::string& key);
  void count_hook(const std::string& volume, bool succeeded);
  void count_error(Kind kind);
  void count_stranger();
  void note_playable(const std::string& volume, const std::string& key, int64_t through_frame);
  void note_reload(bool succeeded);

  // In Prometheus's text format.
  std::string page(const Readings& readings) const;

 private:
  class JobSeries;
  std::unique_ptr<Families> families_;
};

}  // namespace fw
