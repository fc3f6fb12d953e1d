"""What end-to-end tests are written with: a Lane says where, a Service receives, and a Site sends to it."""
import json
import os
import re
import shutil
import signal
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from lab import ports
from lab.host import REPOSITORY, Host
from tests.e2e import trees

BUILD = Path(os.environ.get("FRAMEWIRE_BIN", REPOSITORY / "build")).resolve()
CLIENT, SERVICE = BUILD / "bin/framewire", BUILD / "bin/framewired"
VOLUME = "show"

LAB_LANES = ["rxe", "siw"]
RDMA_LANES = ["device"] if "FRAMEWIRE_RDMA_ADDRESS" in os.environ else LAB_LANES
LANES = ["tcp", "sim", *RDMA_LANES]


def on_lanes(*names, long=()):
    """Run a test once for each lane, those in `long` only in the long form. The default is TCP on this machine."""
    def marks(name):
        return [pytest.mark.lab] * (name in LAB_LANES) + [pytest.mark.long] * (name in long)

    lanes = [pytest.param(name, marks=marks(name)) for name in (*names, *long)]
    return pytest.mark.parametrize("lane", lanes, indirect=True)


every_lane = on_lanes(*LANES)


def settle():
    """The ledger does not trust a source that had changed within 2 s of being read."""
    time.sleep(2.05)


def wait_until(condition, timeout=60, interval=0.02):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {timeout} s"
        time.sleep(interval)
    return value


def assert_no_sanitizer_report(log):
    assert not re.search(r"(ERROR|WARNING|FATAL): \w+Sanitizer|: runtime error: ", log), log


@dataclass
class Lane:
    name: str
    transport: str
    sender: Host
    receiver: Host
    client_env: dict = field(default_factory=dict)
    service_env: dict = field(default_factory=dict)


class Service:
    """`framewired` with one volume, all inside `folder`. `prefix` is a command to run it under."""

    def __init__(self, host, folder, *init_flags, address=None, env=None, prefix=()):
        self.host, self.env, self.prefix = host, dict(env or {}), prefix
        self.address = address or host.address
        self.state, self.volume = folder / "state", folder / "volume"
        self.config = self.state / "framewired.toml"
        self.port = host.call(ports.free_run, self.address, 3)
        self.metrics_port = self.port + 2
        self.process = None
        host.call(Path.mkdir, self.volume, parents=True, exist_ok=True)
        host.run(SERVICE, "init", self.state, "--volume", f"{VOLUME}={self.volume}", "--listen", self.address,
                 "--port", self.port, "--metrics", f"127.0.0.1:{self.metrics_port}", *init_flags)

    def start(self):
        self.process = self.host.spawn(*self.prefix, SERVICE, "--config", self.config, env=self.env)
        self.process.wait_for_output("listening on")
        return self

    def stop(self):
        """End it in good order. Fails if it has crashed."""
        if self.process:
            process, self.process = self.process, None
            process.signal(signal.SIGTERM)
            process.signal(signal.SIGCONT)
            finished = process.wait(60)
            print(f"--- the service's log\n{finished.stderr}".encode(errors="replace").decode())
            assert_no_sanitizer_report(finished.stderr)
            assert finished.status == 0, f"the service ended with status {finished.status}"

    def kill(self):
        process, self.process = self.process, None
        assert_no_sanitizer_report(process.kill().stderr)

    def log(self):
        return self.process.output()[1]

    def url(self, folder="in", volume=VOLUME, port=None):
        host = f"[{self.address}]" if ":" in self.address else self.address
        return f"fw://{host}:{port or self.port}/{volume}/{folder}"

    def metrics_page(self):
        return self.host.call(ports.http_get, self.metrics_port, "/metrics")

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        samples = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", self.metrics_page(), re.MULTILINE)
        return sum(float(value) for found, value in samples if all(f'{k}="{v}"' in found for k, v in labels.items()))


@dataclass
class Outcome:
    status: int
    report: dict  # What --json printed; None if it was not asked for, or the client was killed.
    stdout: str
    stderr: str

    @property
    def files(self):
        """(sent, skipped, failed)"""
        return tuple(self.report["files"][outcome] for outcome in ("sent", "skipped", "failed"))

    @property
    def kinds(self):
        return [error["kind"] for error in self.report["errors"]]

    def expect(self, status):
        assert self.status == status, f"status {self.status}, not {status}:\n{self.stdout!r}\n{self.stderr!r}"
        return self


class Job:
    """A client that is running."""

    def __init__(self, process, as_json):
        self.process, self._as_json = process, as_json

    def wait(self, timeout=120):
        finished = self.process.wait(timeout)
        assert_no_sanitizer_report(finished.stderr)
        report = None
        if self._as_json and finished.status >= 0:
            assert finished.stdout, f"status {finished.status} and no report:\n{finished.stderr!r}"
            report = json.loads(os.fsencode(finished.stdout).decode())
        return Outcome(finished.status, report, finished.stdout, finished.stderr)


class Site:
    """Scratch folders on a lane's two hosts. The client runs in `source`, so tests name sources relatively."""

    def __init__(self, lane):
        self.lane, self.sender, self.receiver = lane, lane.sender, lane.receiver
        self.near, self.far = self._scratch(self.sender), self._scratch(self.receiver)
        self.source, self.key = self.near / "source", self.near / "client.key"
        self.service = None
        self._jobs = []
        self.sender.call(Path.mkdir, self.source)

    @staticmethod
    def _scratch(host):
        folder = Path(host.call(tempfile.mkdtemp, prefix="framewire-test-", dir=host.disk))
        host.call(os.chmod, folder, 0o755)
        return folder

    def serve(self, *init_flags, env=None, **options):
        """Set up and start the service, and give the sender its key."""
        self.service = Service(self.receiver, self.far, *init_flags, env=self.lane.service_env | (env or {}), **options)
        key = self.receiver.call(Path.read_bytes, self.service.state / "client.key")
        self.sender.call(Path.touch, self.key, 0o600)
        self.sender.call(Path.write_bytes, self.key, key)
        return self.service.start()

    @property
    def destination(self):
        """Where `send` lands things unless told otherwise."""
        return self.service.volume / "in"

    def write(self, entries):
        self.sender.call(trees.write, self.source, entries)

    def start_client(self, *arguments, env=None, prefix=(), as_json=True):
        variables = {"FRAMEWIRE_KEY": str(self.key), "HOME": str(self.near)} | self.lane.client_env | (env or {})
        command = [*prefix, CLIENT, *arguments, *["--json"] * as_json]
        self._jobs.append(Job(self.sender.spawn(*command, env=variables, cwd=self.source), as_json))
        return self._jobs[-1]

    def start_send(self, *arguments, to="in", transport=None, **options):
        """`to` is a folder of the volume, or a whole URL."""
        url = to if "://" in to else self.service.url(to)
        return self.start_client("send", *arguments, url, "--transport", transport or self.lane.transport, **options)

    def send(self, *arguments, timeout=120, **options):
        return self.start_send(*arguments, **options).wait(timeout)

    def sources(self):
        return self.sender.call(trees.describe, self.source)

    def landed(self, folder="in"):
        return self.receiver.call(trees.describe, self.service.volume / folder)

    def assert_all_landed(self, folder="in"):
        """The folder holds just what `source` does: names, bytes, mtimes, modes and links, and nothing hidden."""
        sources = self.sources()
        assert sources and self.landed(folder) == sources

    def assert_nothing_wrong_landed(self, folder="in"):
        """Each file under a real name equals its source. Returns their names."""
        sources = self.sources()
        files = {name: entry for name, entry in self.landed(folder).items()
                 if entry[0] == "file" and not trees.is_hidden(name)}
        assert files == {name: sources.get(name) for name in files}
        return set(files)

    def close(self):
        try:
            for job in self._jobs:
                job.process.kill()
            if self.service:
                self.service.stop()
        finally:
            for host, folder in ((self.sender, self.near), (self.receiver, self.far)):
                host.call(shutil.rmtree, folder, ignore_errors=True)
