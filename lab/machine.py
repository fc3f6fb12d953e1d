"""One emulated host: its power, its disk, its network ports and its soft RDMA devices."""
import json
import socket
import subprocess
from collections.abc import Mapping
from pathlib import Path

from lab.boot_files import boot_files, tool
from lab.host import REPOSITORY, Process, RemoteHost, Word

# Documentation ranges, one for each cable. A cable is a socket pair, so no packet reaches a real network.
SUBNETS = ("192.0.2", "198.51.100")
DEVICES = ("rxe", "siw")
DISK_BYTES = 8 << 30


class Machine(RemoteHost):
    def __init__(self, number: int, folder: Path, cables: list[socket.socket]) -> None:
        self.addresses = [f"{subnet}.{number}" for subnet in SUBNETS[: len(cables)]]
        super().__init__(self.addresses[0], Path("/run/disk"))
        self.device: str | None = None
        self._number = number
        self._cables = cables
        self._image = folder / f"{number}.qcow2"
        self._console = folder / f"{number}.console"
        self._monitor = folder / f"{number}.monitor"
        self._qemu: subprocess.Popen[bytes] | None = None
        self._processes: list[Process] = []
        self._make_disk()

    def _make_disk(self) -> None:
        """QEMU keeps a qcow2 image's block map in memory until the host flushes its disk.

        So a write to a free block, even a direct one, dies with QEMU unless it was flushed, as it would in a
        drive's cache. Subclusters make that hold for each 4 KiB.
        """
        raw = self._image.with_suffix(".raw")
        tool("mkfs.ext4", "-q", "-E", "lazy_itable_init,lazy_journal_init", raw, f"{DISK_BYTES >> 10}k")
        tool("qemu-img", "convert", "-O", "qcow2", "-o", "extended_l2=on,cluster_size=128k", raw, self._image)
        raw.unlink()

    @property
    def powered(self) -> bool:
        return self._qemu is not None

    def power_on(self) -> None:
        """Start to boot. `finish_boot` waits, so that two hosts can boot at once."""
        boot = boot_files()
        with self.attach() as serial, open(self._console, "ab") as console:
            command: list[str | Path] = [
                "qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio",
                # With room for only one processor, QEMU 7.2 leaves out memory barriers, and a virtio queue can
                # then miss a notification and stop for good.
                "-accel", "tcg,thread=multi", "-smp", "1,maxcpus=2", "-cpu", "max", "-m", "2G",
                "-kernel", boot / "vmlinuz", "-initrd", boot / "initrd",
                "-append", f'console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests PYTHONPATH="{REPOSITORY}"',
                "-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap",
                "-drive", f"file={self._image},if=virtio,format=qcow2,discard=unmap,cache-clean-interval=0",
                "-qmp", f"unix:{self._monitor},server=on,wait=off",
                "-chardev", f"socket,id=agent,fd={serial.fileno()}",
                "-device", "virtio-serial-pci", "-device", "virtserialport,chardev=agent",
            ]
            for index, cable in enumerate(self._cables):
                command += [
                    "-netdev", f"dgram,id=cable{index},local.type=fd,local.str={cable.fileno()}",
                    "-device", f"virtio-net-pci,netdev=cable{index},mac=52:54:00:00:0{index}:0{self._number},romfile=",
                ]
            self._qemu = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=console, stderr=console, start_new_session=True,
                pass_fds=[end.fileno() for end in (serial, *self._cables)],
            )

    def finish_boot(self, device: str | None) -> None:
        steps = ["ip link set lo up"]
        for index, address in enumerate(self.addresses):
            steps += [f"ip link set eth{index} mtu 9000 up", f"ip address add {address}/24 dev eth{index}"]
        self.run("sh", "-ec", ";".join(steps))
        self.use_device(device)

    def cut_power(self) -> None:
        """Stop at once, losing the page cache and what the disk has not flushed."""
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()
        for process in self._processes:
            process.write_off()
        self._qemu, self._processes, self.device = None, [], None

    def boot(self, device: str | None = "rxe") -> None:
        """Boot again after a power cut, on the same disk."""
        self.power_on()
        self.finish_boot(device)

    def spawn(self, *command: Word, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> Process:
        self._processes.append(super().spawn(*command, env=env, cwd=cwd))
        return self._processes[-1]

    def use_device(self, device: str | None) -> None:
        """Put Soft-RoCE ("rxe"), Soft-iWARP ("siw") or no RDMA device on every port."""
        if device == self.device:
            return
        for index in range(len(self._cables)):
            if self.device:
                self.run("rdma", "link", "delete", f"{self.device}{index}")
            if device:
                self.run("rdma", "link", "add", f"{device}{index}", "type", device, "netdev", f"eth{index}")
        self.device = device

    def shape(self, netem: str, cable: int = 0) -> None:
        """Apply tc-netem(8) options to what this host sends. An empty string gives a clean link."""
        # Replacing netem by netem would keep the options that the new one does not name.
        self.run("tc", "qdisc", "delete", "dev", f"eth{cable}", "root", check=False)
        if netem:
            self.run("tc", "qdisc", "add", "dev", f"eth{cable}", "root", "netem", "limit", 10000, *netem.split())

    def set_link(self, up: bool, cable: int = 0) -> None:
        """Plug or pull a cable, so that the port gains or loses its carrier.

        `ip link set down` would also remove the route, and Soft-RoCE in Linux 6.1 makes no more connections
        once its connection manager has tried to send without one.
        """
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(30)
            monitor.connect(str(self._monitor))
            replies = map(json.loads, monitor.makefile())
            for command, arguments in (("qmp_capabilities", {}), ("set_link", {"name": f"cable{cable}", "up": up})):
                monitor.sendall(json.dumps({"execute": command, "arguments": arguments}).encode())
                reply = next(reply for reply in replies if "return" in reply or "error" in reply)
                if "error" in reply:
                    raise RuntimeError(f"QEMU refused {command}: {reply['error']}")

    def roce_counters(self, cable: int = 0) -> dict[str, int]:
        """Soft-RoCE's own counts: sent_pkts, rcvd_pkts, out_of_seq_request and so on."""
        report = self.run("rdma", "--json", "statistic", "show", "link", f"rxe{cable}/1").stdout
        return {name: count for name, count in json.loads(report)[0].items() if isinstance(count, int)}

    def last_words(self) -> str:
        return "Its console ends:\n" + self._console.read_text(errors="replace")[-4000:]
