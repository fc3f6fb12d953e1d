"""Boot the lab, run a shell command on each host, and power off.

Host b's command starts first and is stopped when host a's ends. Both start in the current folder, see this
machine's files read-only, have an empty disk at $DISK, and find the hosts' addresses in $A and $B.

example: python3 -m lab -b 'ib_write_bw -R' 'sleep 3; ib_write_bw -R $B'
"""
import argparse
import sys
from pathlib import Path

from lab.host import Process
from lab.machine import DEVICES, SUBNETS
from lab.pair import Lab


class Relay:
    """Prints the lines of a process as they come, after the name of its host."""

    def __init__(self, name: str, process: Process) -> None:
        self.name = name
        self.process = process
        self._printed = [0, 0]

    def catch_up(self) -> None:
        ended = self.process.poll()
        for index, (text, stream) in enumerate(zip(self.process.output(), (sys.stdout, sys.stderr))):
            end = len(text) if ended else text.rfind("\n") + 1
            for line in text[self._printed[index]:end].splitlines():
                print(f"{self.name}: {line}", file=stream, flush=True)
            self._printed[index] = end


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m lab", description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("a", metavar="COMMAND", help="for host a")
    parser.add_argument("-b", metavar="COMMAND", default="", help="for host b")
    parser.add_argument("--device", choices=DEVICES, default="rxe")
    parser.add_argument("--cables", type=int, choices=range(1, len(SUBNETS) + 1), default=1)
    parser.add_argument("--netem", default="", help="shape the first cable, as in 'rate 40mbit delay 5ms'")
    options = parser.parse_args()

    with Lab(options.device, options.cables) as lab:
        lab.shape(options.netem)
        variables = {"A": lab.a.address, "B": lab.b.address, "DISK": str(lab.a.disk)}
        b = Relay("b", lab.b.spawn("bash", "-c", options.b, env=variables, cwd=Path.cwd()))
        a = Relay("a", lab.a.spawn("bash", "-c", options.a, env=variables, cwd=Path.cwd()))
        while True:
            finished = a.process.poll(0.5)
            b.catch_up()
            a.catch_up()
            if finished:
                return finished.status


if __name__ == "__main__":
    sys.exit(main())
