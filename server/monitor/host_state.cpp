#include "server/monitor/host_state.h"

#include <sys/statvfs.h>

#include <fstream>
#include <thread>

#include "server/settings/volume.h"

namespace fw {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kVolumePatience{1};

VolumeState look_at(const std::string& name, const Volume& volume) {
  try {
    struct statvfs space {};
    if (fstatvfs(open_volume(name, volume).get(), &space) != 0) return {};
    return {true, uint64_t{space.f_bavail} * space.f_frsize, uint64_t{space.f_blocks} * space.f_frsize};
  } catch (const std::exception&) {
    return {};
  }
}

// Empty for a folder that is not there, as when a device has gone.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code gone;
  for (fs::directory_iterator entry(folder, gone), end; !gone && entry != end; entry.increment(gone))
    entries.push_back(entry->path());
  return entries;
}

std::optional<double> number_in(const fs::path& file) {
  double number = 0;
  return std::ifstream(file) >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

std::map<std::string, VolumeState> VolumeWatch::look(const std::map<std::string, Volume>& volumes) {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, volume] : volumes) {
    if (asked_.contains(volume.path)) continue;
    std::packaged_task question(look_at);
    const std::shared_future answer = question.get_future().share();
    std::thread(std::move(question), name, volume).detach();
    asked_.emplace(volume.path, answer);
  }
  const Deadline deadline = Clock::now() + kVolumePatience;
  std::map<std::string, VolumeState> states;
  std::vector<fs::path> answered;
  for (const auto& [name, volume] : volumes) {
    const std::shared_future<VolumeState>& answer = asked_.at(volume.path);
    const bool ready = answer.wait_until(deadline) == std::future_status::ready;
    states[name] = ready ? answer.get() : VolumeState();
    if (ready) answered.push_back(volume.path);
  }
  for (const fs::path& path : answered) asked_.erase(path);
  return states;
}

std::vector<PortState> read_ports() {
  constexpr double kActive = 4;
  const char* elsewhere = getenv("SYSFS_PATH");  // As libibverbs has it.
  std::vector<PortState> ports;
  for (const fs::path& device :
       entries_of(fs::path(elsewhere != nullptr ? elsewhere : "/sys") / "class/infiniband")) {
    for (const fs::path& folder : entries_of(device / "ports")) {
      PortState& port = ports.emplace_back(PortState{device.filename(), folder.filename(),
                                                     number_in(folder / "state") == kActive,
                                                     number_in(folder / "rate").value_or(0) * 1e9 / 8});
      for (const char* group : {"counters", "hw_counters"}) {
        for (const fs::path& file : entries_of(folder / group)) {
          const std::optional<double> count = number_in(file);
          // That one is a setting.
          if (count && file.filename() != "lifespan") port.counters[file.filename()] = *count;
        }
      }
    }
  }
  return ports;
}

}  // namespace fw
