"""The steps of scripts/demo, which first installs and builds what they need."""
import json
import shlex
import signal
import sys
import tempfile
from pathlib import Path

from lab import ports
from lab.host import REPOSITORY, Host, Word
from lab.pair import Lab

PROGRAMS = REPOSITORY / "build/bin"


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def show(host: Host, program: str, *arguments: Word) -> None:
    print("$", program, shlex.join(map(str, arguments)), flush=True)
    finished = host.run(PROGRAMS / program, *arguments, timeout=600, check=False)
    print(finished.stderr + finished.stdout, end="", flush=True)
    if finished.status != 0:
        sys.exit(finished.status)


def make_frames(folder: Path, count: int, size: str) -> None:
    heading(f"Making {count} frames of 10-bit DPX at {size}")
    folder.mkdir()
    Host().run(
        "oiiotool", "--frames", f"1001-{1000 + count}",
        "--pattern", "fill:top=0.1,0.2,0.5:bottom=0.9,0.5,0.2", size, 3,
        "--noise:type=uniform:min=0:max=0.05:seed={FRAME_NUMBER}", "-d", "uint10", "-o", folder / "sh010.%04d.dpx",
        timeout=600,
    )


def checksums(host: Host, folder: Path) -> list[str]:
    return host.run("sh", "-c", "cksum -- *", cwd=folder).stdout.splitlines()


def transfer(sender: Host, receiver: Host, frames: Path) -> None:
    state, volume, key = receiver.disk / "state", receiver.disk / "volume", sender.disk / "client.key"
    port = receiver.call(ports.free_run, receiver.address, 3)

    heading(f"Starting a receiver on {receiver.address}")
    receiver.call(Path.mkdir, volume)
    show(receiver, "framewired", "init", state, "--volume", f"show={volume}", "--listen", receiver.address,
         "--port", port, "--metrics", f"127.0.0.1:{port + 2}")
    sender.call(Path.touch, key, 0o600)
    sender.call(Path.write_bytes, key, receiver.call(Path.read_bytes, state / "client.key"))
    with receiver.spawn(PROGRAMS / "framewired", "--config", state / "framewired.toml") as service:
        service.wait_for_output("listening on")

        heading("Sending")
        show(sender, "framewire", "send", frames, f"fw://{receiver.address}:{port}/show/plates", "--key", key)

        heading("The receiver's metrics")
        for line in receiver.call(ports.http_get, port + 2, "/metrics").splitlines():
            if line.startswith(("framewire_received_bytes", "framewire_files")) and not line.endswith(" 0"):
                print(line)
        service.signal(signal.SIGTERM)
        service.wait()

    heading("What landed, by cksum")
    landed = checksums(receiver, volume / "plates" / frames.name)
    print(*landed[:2], "...", landed[-1], sep="\n")
    if landed != checksums(Host(), frames):
        sys.exit("The frames that landed differ from their sources.")
    print(f"All {len(landed)} frames equal their sources.")


def local_address() -> str:
    """RoCE and iWARP are reached only through an address of their own network port."""
    here = Host()
    for link in json.loads(here.run("rdma", "--json", "link", check=False).stdout or "[]"):
        if link.get("state") == "ACTIVE" and "netdev" in link:
            for port in json.loads(here.run("ip", "-4", "-json", "address", "show", "dev", link["netdev"]).stdout):
                return str(port["addr_info"][0]["local"])
    return here.address


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="framewire-demo-", dir="/var/tmp") as scratch:
        frames = Path(scratch, "sh010")
        if sys.argv[1:] == ["--lab"]:
            make_frames(frames, 24, "1024x540")
            heading("Booting two emulated hosts with Soft-RoCE. Their speed says nothing about real hardware")
            with Lab() as lab:
                transfer(lab.a, lab.b, frames)
                print(f"The receiver's RoCE device took in {lab.b.roce_counters()['rcvd_pkts']:,} packets.")
        else:
            make_frames(frames, 48, "2048x1080")
            here = Host(local_address(), Path(scratch))
            transfer(here, here, frames)


if __name__ == "__main__":
    main()
