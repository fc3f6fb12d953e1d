"""The bottleneck, and the metrics as a real Prometheus and the dashboard see them."""
import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlencode

import pytest

from lab import ports
from lab.host import REPOSITORY
from tests.e2e.harness import RDMA_LANES, on_lanes, wait_until
from tests.e2e.service_kit import events
from tests.e2e.trees import MIB, frames
from tests.sim.preload import ALWAYS, serve_on_disk, source_on_disk

DEPLOY = REPOSITORY / "deploy"
SLOW_DISK = {"fault": "stall", "stall_ms": 700, "times": ALWAYS}


@contextmanager
def slow_link(service, bytes_a_second):
    """Yields a port that leads to the service, at this rate for each connection."""
    def carry(source, sink):
        with suppress(OSError):
            while block := source.recv(1 << 16):
                time.sleep(len(block) / bytes_a_second)
                sink.sendall(block)
            sink.shutdown(socket.SHUT_WR)

    def accept():
        with suppress(OSError):
            while near := listener.accept()[0]:
                far = socket.create_connection((service.address, service.port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server((service.address, 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def worst_stall(site):
    wait_until(lambda: events(site, "audit"))
    return max(("disk", "link", "peer", "cpu", "cap"),
               key=lambda cause: site.service.metric("framewire_stalled_seconds_total", cause=cause))


@on_lanes("tcp", "sim")
def test_a_slow_destination_disk_is_named(bare_site):
    serve_on_disk(bare_site, on="write", **SLOW_DISK)
    bare_site.write(frames(24, 4 * MIB))  # Twice what the lanes hold.
    assert "Bottleneck: the destination disk" in bare_site.send("shot", "--lanes", 2, as_json=False).expect(0).stdout
    assert worst_stall(bare_site) == "disk"


def test_slow_flushes_count_as_the_destination_disk(bare_site):
    serve_on_disk(bare_site, on="flush", fault="stall", stall_ms=1500, times=1)
    bare_site.write(frames(4, MIB))
    assert bare_site.send("shot").expect(0).report["bottleneck"] == "destination_disk"
    assert worst_stall(bare_site) == "disk" and bare_site.service.metric("framewire_flush_seconds_sum") > 1.4


def test_a_slow_source_disk_is_named(site):
    site.write(frames(32, MIB))
    disk = source_on_disk(site, on="read", **SLOW_DISK | {"stall_ms": 300})
    outcome = site.send("shot", "--lanes", 2, env=disk).expect(0)
    assert outcome.report["bottleneck"] == "source_disk" and worst_stall(site) == "peer"


def test_a_slow_link_is_named(site):
    site.write(frames(8, 2 * MIB))
    with slow_link(site.service, 6e6) as port:
        outcome = site.send("shot", "--lanes", 2, to=site.service.url(port=port), as_json=False).expect(0)
    assert "Bottleneck: the link" in outcome.stdout and worst_stall(site) == "link"
    assert events(site, "audit")[0]["bottleneck"] == "link"


@on_lanes(RDMA_LANES[0])
def test_a_real_port_is_reported(site):
    assert site.service.metric("framewire_rdma_port_up") >= 1
    before = site.service.metric("framewire_rdma_port_events_total")
    site.write({"a.raw": MIB})
    site.send("a.raw").expect(0)
    assert site.service.metric("framewire_rdma_port_events_total") > before


def test_the_alert_rules_pass_their_tests():
    subprocess.run(["promtool", "test", "rules", DEPLOY / "prometheus/framewire.test.yml"], check=True)


@pytest.fixture
def query(bare_site):
    """Asks a Prometheus that has the shipped settings, and scrapes a service with one made-up RDMA port."""
    port_folder = bare_site.far / "sys/class/infiniband/mlx5_0/ports/1"
    (port_folder / "counters").mkdir(parents=True)
    for name, text in {"state": "4: ACTIVE", "rate": "100 Gb/sec (4X EDR)", "counters/port_rcv_errors": "7"}.items():
        (port_folder / name).write_text(text + "\n")
    service = bare_site.serve(env={"SYSFS_PATH": str(bare_site.far / "sys")})
    settings = bare_site.far / "prometheus.yml"
    settings.write_text((DEPLOY / "prometheus" / settings.name).read_text().replace("9424", str(service.metrics_port))
                        .replace("15s", "250ms").replace("- framewire.", f"- {DEPLOY}/prometheus/framewire."))
    port = ports.free_run("127.0.0.1", 1)

    def ask(expression):
        page = ports.http_get(port, "/api/v1/query?" + urlencode({"query": expression}))
        return [float(series["value"][1]) for series in json.loads(page)["data"]["result"]]

    with bare_site.receiver.spawn("prometheus", f"--config.file={settings}", f"--web.listen-address=127.0.0.1:{port}",
                                  f"--storage.tsdb.path={bare_site.far}/tsdb") as prometheus:
        prometheus.wait_for_output("Server is ready")
        wait_until(lambda: ask("up") == [1], interval=0.2)
        yield ask


def test_prometheus_counts_what_landed_and_answers_the_dashboard(bare_site, query):
    bare_site.write({f"shot/a.{frame}.dpx": MIB + frame for frame in range(1001, 1011)} | {"shot/notes.txt": 99})
    job = bare_site.start_send("shot", "--limit-rate", "8M", transport="auto")
    wait_until(lambda: query("max_over_time(framewire_active_jobs[1m])") == [1], interval=0.1)
    job.wait().expect(0)
    wait_until(lambda: query('sum(framewire_jobs_total{outcome="complete"})') == [1], interval=0.1)
    landed = sum(path.stat().st_size for path in bare_site.destination.glob("shot/*"))
    assert query('sum(framewire_received_bytes_total{volume="show",key="client"})') == [landed]
    assert query("sum(framewire_frames_total)") == [10]
    assert query("framewire_rdma_port_events_total") == [7]
    subprocess.run(["promtool", "check", "metrics"], input=bare_site.service.metrics_page(), text=True, check=True)

    panels = json.loads((DEPLOY / "grafana/framewire.json").read_text())["panels"]
    expressions = [target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m")
                   for panel in panels for target in panel.get("targets", [])]
    assert expressions and [each for each in expressions if not any(value >= 0 for value in query(each))] == []
