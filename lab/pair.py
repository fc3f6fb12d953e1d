"""The lab: two emulated hosts, `a` and `b`, and the cables between them."""
import socket
import tempfile
from contextlib import ExitStack
from pathlib import Path

from lab.machine import Machine


class Lab:
    """Boots when made. Use it in a `with` statement."""

    def __init__(self, device: str | None = "rxe", cables: int = 1) -> None:
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="framewire-lab-", dir="/var/tmp")))
            # The lab holds both ends of each cable, so that it stays plugged in across a power cut.
            pairs = [socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM) for _ in range(cables)]
            self.hosts = [
                Machine(side + 1, folder, [cleanup.enter_context(pair[side]) for pair in pairs])
                for side in (0, 1)
            ]
            self.a, self.b = self.hosts
            for host in self.hosts:
                cleanup.callback(host.cut_power)
                host.power_on()
            for host in self.hosts:
                host.finish_boot(device)
            self._cleanup = cleanup.pop_all()

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def use_device(self, device: str | None) -> None:
        for host in self.hosts:
            host.use_device(device)

    def shape(self, netem: str, cable: int = 0) -> None:
        """Shape both directions, as in "rate 40mbit delay 5ms" or "loss 100%". An empty string undoes it."""
        for host in self.hosts:
            host.shape(netem, cable)
