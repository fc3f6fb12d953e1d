#include "client/diagnose/doctor.h"

#include <fmt/format.h>
#include <sched.h>

#include <filesystem>
#include <thread>

#include "base/text.h"
#include "storage/disk_queue.h"
#include "transport/ring.h"

namespace fw {
namespace {

using Level = Finding::Level;
using Port = Diagnosis::Port;

constexpr uint32_t kBestRoceMtu = 4096;

bool kernel_has_rdma_device() {
  std::error_code missing;
  return !std::filesystem::is_empty("/sys/class/infiniband", missing) && !missing;
}

Finding without_devices() {
  if (kernel_has_rdma_device()) {
    return {Level::problem, "devices", "", "the kernel has an RDMA device, but programs cannot use it",
            "install ibverbs-providers and run 'modprobe ib_uverbs'; give a container /dev/infiniband"};
  }
  return {Level::warning, "devices", "", "there is no RDMA device, so transfers will use TCP",
          "if a card is fitted, install rdma-core and load its driver, such as mlx5_ib, irdma or bnxt_re"};
}

std::string interface_of(const Port& port) {
  return port.gids.empty() || port.gids.front().interface.empty() ? "INTERFACE" : port.gids.front().interface;
}

Finding state_of(const Port& port) {
  const std::string what =
      fmt::format("{}{}", name_of(port.fabric), port.firmware.empty() ? "" : ", firmware " + port.firmware);
  if (!port.unfit.empty())
    return {Level::warning, "port", port.name(), what + ": it " + port.unfit,
            "use another card, or --transport tcp"};
  if (port.state == RdmaPort::State::active)
    return {Level::ok, "port", port.name(), fmt::format("{}: active at {:g} Gbit/s", what, port.gigabits)};
  if (port.state == RdmaPort::State::unconfigured) {
    return {Level::problem, "port", port.name(),
            what + ": it has a link, but no subnet manager has set it up",
            "enable the switch's subnet manager, or run opensm on one host"};
  }
  return {Level::warning, "port", port.name(), what + ": down",
          fmt::format("unless it is spare, check the cable and the switch, and run 'ip link set {} up'",
                      interface_of(port))};
}

Finding addresses_of(const Port& port) {
  if (!port.addresses.empty())
    return {Level::ok, "address", port.name(), fmt::to_string(fmt::join(port.addresses, ", "))};
  return {
      Level::warning, "address", port.name(), "it has no IP address, so no lane can use it",
      fmt::format("{}run 'ip address add ADDRESS/PREFIX dev {}', with a subnet for each rail",
                  port.fabric == Fabric::infiniband ? "run 'modprobe ib_ipoib', and for its interface " : "",
                  interface_of(port))};
}

Finding gids_of(const Port& port) {
  std::vector<std::string> usable;
  for (const RdmaPort::Gid& gid : port.gids) {
    if (port.fabric == Fabric::infiniband || (gid.type == "RoCE v2" && !gid.text.starts_with("fe80:")))
      usable.push_back(fmt::format("{} ({})", gid.text, gid.type));
  }
  if (!usable.empty()) return {Level::ok, "gid", port.name(), fmt::to_string(fmt::join(usable, ", "))};
  return {Level::warning, "gid", port.name(), "it has no GID that can be routed",
          "give its interface an IP address, and turn on RoCE v2 in the card's firmware if it is off"};
}

Finding mtu_of(const Port& port) {
  const uint32_t best = std::min(port.most_mtu, kBestRoceMtu);
  if (port.mtu >= best) return {Level::ok, "mtu", port.name(), fmt::format("{} bytes", port.mtu)};
  return {Level::warning, "mtu", port.name(), fmt::format("{} bytes, of a possible {}", port.mtu, best),
          port.fabric == Fabric::infiniband
              ? "raise the MTU of the switch ports and the partition in the subnet manager"
              : fmt::format("allow jumbo frames on every switch on the way, then run 'ip link set {} mtu "
                            "9000' at both ends",
                            interface_of(port))};
}

// Asks the way a lane does, by moving a thread there.
Finding placement_of(const Port& port) {
  if (port.numa_node < 0) return {Level::ok, "numa", port.name(), "it belongs to no one node"};
  unsigned reached = 0;
  std::jthread([&] {
    settle_on_node(port.numa_node);
    getcpu(nullptr, &reached);
  }).join();
  if (static_cast<int>(reached) == port.numa_node)
    return {Level::ok, "numa", port.name(), fmt::format("on node {}, where its lanes will run", reached)};
  return {Level::warning, "numa", port.name(),
          fmt::format("on node {}, where this process may use no processor", port.numa_node),
          "widen its taskset, cpuset or CPUAffinity to that node"};
}

void examine_fabric(Diagnosis& diagnosis) {
  std::vector<Finding>& findings = diagnosis.findings;
  try {
    for (const RdmaPort& port : rdma_ports()) diagnosis.ports.push_back({port});
    if (diagnosis.ports.empty()) return findings.push_back(without_devices());
    for (const Address& address : local_addresses()) {
      const std::string name = rdma_port_with(address);
      for (Port& port : diagnosis.ports) {
        if (port.name() == name) port.addresses.push_back(address.host());
      }
    }
  } catch (const Error& error) {
    return findings.push_back(
        {Level::problem, "devices", "", error.what(),
         "run 'modprobe rdma_ucm', and let this user read and write /dev/infiniband/*"});
  }
  size_t usable = 0;
  for (const Port& port : diagnosis.ports) {
    findings.push_back(state_of(port));
    if (findings.back().level != Level::ok) continue;
    usable += !port.addresses.empty();
    findings.push_back(addresses_of(port));
    if (port.fabric != Fabric::iwarp) findings.push_back(gids_of(port));
    findings.push_back(mtu_of(port));
    findings.push_back(placement_of(port));
  }
  findings.push_back(
      usable > 0 ? Finding{Level::ok, "devices", "", count_of(usable, "RDMA port") + " ready for lanes"}
                 : Finding{Level::problem, "devices", "", "no RDMA port can carry a lane",
                           "mend one as advised above; until then transfers use TCP"});
}

Finding memlock(bool has_ports) {
  const std::optional<uint64_t> limit = pinning_limit();
  if (!limit) return {Level::ok, "memlock", "", "no limit"};
  const uint64_t wanted = RingShape::for_job(kMostFileBytes, 0).bytes();
  const std::string found = fmt::format("the limit is {} KiB", *limit / 1024);
  if (!has_ports) return {Level::ok, "memlock", "", found + ", and TCP needs none"};
  if (*limit >= wanted)
    return {Level::ok, "memlock", "",
            fmt::format("{}, enough for {} at full speed", found, count_of(*limit / wanted, "job"))};
  const bool fatal = *limit < kSmallestRing.bytes();
  return {fatal ? Level::problem : Level::warning, "memlock", "",
          fmt::format("{}{}; a job at full speed locks {} KiB", found, fatal ? ", too low for RDMA" : "",
                      wanted / 1024),
          "put '* - memlock unlimited' in /etc/security/limits.conf and log in again; under systemd set "
          "LimitMEMLOCK=infinity; give a container --ulimit memlock=-1"};
}

Finding io_uring() {
  const std::optional<std::string> refusal = io_uring_refusal();
  if (!refusal) return {Level::ok, "io_uring", "", "available"};
  const size_t advice = refusal->find("; ");
  return {Level::warning, "io_uring", "", refusal->substr(0, advice), refusal->substr(advice + 2)};
}

Finding speed_of(const DiskTrial& disk, const std::string& folder, const std::vector<Port>& ports) {
  const std::string found =
      fmt::format("writes {}/s and reads {}/s, over {}; {} free", format_bytes(disk.write_rate),
                  format_bytes(disk.read_rate), format_bytes(disk.bytes), format_bytes(disk.free_bytes));
  if (disk.in_memory) {
    return {Level::warning, "disk", folder, found + "; but it is memory, and a restart empties it",
            "mount the storage there before landing frames on it"};
  }
  double fabric_rate = 0;
  for (const Port& port : ports) fabric_rate += port.addresses.empty() ? 0 : port.gigabits * 1e9 / 8;
  if (disk.write_rate >= fabric_rate / 2) return {Level::ok, "disk", folder, found};
  return {Level::warning, "disk", folder,
          fmt::format("{}; the fabric carries {}/s", found, format_bytes(fabric_rate)),
          "the disk will set the pace; for more, stripe the volume over more drives"};
}

void examine_folder(const std::string& folder, uint64_t bytes, Diagnosis& diagnosis,
                    const std::stop_token& stop) {
  std::vector<Finding>& findings = diagnosis.findings;
  try {
    diagnosis.disk = try_disk(folder, bytes, stop);
  } catch (const Error& error) {
    if (error.kind() == Kind::interrupted) throw;
    const bool read_only = error.kind() == Kind::unsupported;
    return findings.push_back(
        {read_only ? Level::warning : Level::problem, "disk", folder, error.what(),
         read_only ? "it can only be a source; to land frames there, let this user write to it"
         : error.kind() == Kind::refused   ? "name a folder, and check that its storage is mounted"
         : error.kind() == Kind::disk_full ? "make room, or raise the quota"
                                           : "check the drive and the kernel's log (dmesg)"});
  }
  findings.push_back(
      diagnosis.disk->direct
          ? Finding{Level::ok, "direct_io", folder, "available"}
          : Finding{Level::warning, "direct_io", folder,
                    "refused, so each byte is copied through the page cache",
                    "for full speed use a file system that has O_DIRECT, such as XFS or ext4"});
  findings.push_back(speed_of(*diagnosis.disk, folder, diagnosis.ports));
}

}  // namespace

void diagnose(const DoctorOptions& options, Diagnosis& diagnosis, const std::stop_token& stop) {
  examine_fabric(diagnosis);
  diagnosis.findings.push_back(memlock(!diagnosis.ports.empty()));
  diagnosis.findings.push_back(io_uring());
  if (options.folder) examine_folder(*options.folder, options.trial_bytes, diagnosis, stop);
}

void Diagnosis::end_with(const Error& cause) {
  ended_by = cause.kind();
  findings.push_back({Level::problem, "doctor", "", cause.what(), "run it again, since it did not finish"});
}

int Diagnosis::exit_status() const {
  return ended_by ? fw::exit_status(*ended_by) : count(Level::problem) == 0 ? 0 : 1;
}

size_t Diagnosis::count(Level level) const {
  return std::count_if(findings.begin(), findings.end(),
                       [&](const Finding& finding) { return finding.level == level; });
}

const char* name_of(Level level) {
  return std::array{"ok", "warning", "problem"}.at(static_cast<size_t>(level));
}

std::string Diagnosis::text() const {
  std::string text;
  for (const Finding& finding : findings) {
    const std::string subject = finding.subject.empty() ? "" : finding.subject + ": ";
    text += fmt::format("{:<9}{:<11}{}\n", name_of(finding.level), finding.check,
                        printable(subject + finding.message));
    if (!finding.cure.empty()) text += fmt::format("{:<20}cure: {}\n", "", printable(finding.cure));
  }
  return text + fmt::format("\n{}: {}, {}.\n", exit_status() == 0 ? "Ready" : "NOT READY",
                            count_of(count(Level::problem), "problem"),
                            count_of(count(Level::warning), "warning"));
}

}  // namespace fw
