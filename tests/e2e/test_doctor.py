"""framewire doctor: break one thing at a time, and it names the thing and a cure."""
import os
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.e2e.harness import LAB_LANES, RDMA_LANES, on_lanes
from tests.sim.preload import simulate


def doctor(site, *arguments, **options):
    outcome = site.start_client("doctor", *arguments, **options).wait()
    assert outcome.status == outcome.report["status"]
    for finding in outcome.report["findings"]:
        assert bool(finding["cure"]) == (finding["level"] != "ok"), finding
    return outcome


def finding(outcome, check):
    return next(found for found in outcome.report["findings"] if found["check"] == check)


@contextmanager
def changed(host, change, undo):
    host.run("sh", "-ec", change)
    try:
        yield
    finally:
        host.run("sh", "-ec", undo)


@on_lanes("sim", *RDMA_LANES)
@pytest.mark.sanitize
def test_a_sound_host_is_ready_and_its_folder_is_left_as_it_was(bare_site):
    outcome = doctor(bare_site, ".", "--size", "3MiB").expect(0)

    assert finding(outcome, "devices")["level"] == finding(outcome, "port")["level"] == "ok"
    disk = outcome.report["disk"]
    assert disk["bytes"] == 3 << 20 and disk["write_bytes_per_second"] > 0 and disk["read_bytes_per_second"] > 0
    assert not bare_site.sender.call(os.listdir, bare_site.source)
    if bare_site.lane.name in LAB_LANES:
        [port] = outcome.report["ports"]
        assert (port["port"], port["state"], port["addresses"]) == (
            f"{bare_site.lane.name}0:1", "active", [bare_site.sender.address])
        if bare_site.lane.name == "rxe":
            assert {"gid": f"::ffff:{bare_site.sender.address}", "type": "RoCE v2", "interface": "eth0"} in port["gids"]
        assert all(found["level"] == "ok" for found in outcome.report["findings"] if found["check"] != "disk")


@on_lanes("rxe")
def test_faults_of_the_port_and_the_host(bare_site, rough_lab):
    host = rough_lab.a
    address = f"{host.address}/24 dev eth0"
    with changed(host, f"ip link set eth0 mtu 1500; ip address delete {address}",
                 f"ip link set eth0 mtu 9000; ip address add {address}"):
        outcome = doctor(bare_site, "/run/tmp", "--size", 1, prefix=(
            "prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock,-sys_resource")).expect(1)
    assert "1024 bytes" in finding(outcome, "mtu")["message"]
    assert "ip link set eth0 mtu 9000" in finding(outcome, "mtu")["cure"]
    assert "dev eth0" in finding(outcome, "address")["cure"]
    assert [finding(outcome, check)["level"] for check in ("gid", "devices", "memlock", "direct_io")] == [
        "warning", "problem", "problem", "warning"]
    assert "it is memory" in finding(outcome, "disk")["message"]

    host.set_link(up=False)
    assert "down" in finding(doctor(bare_site).expect(1), "port")["message"]


def test_a_host_with_no_card_is_ready_for_tcp(bare_site):
    if any(Path("/sys/class/infiniband").glob("*")):
        pytest.skip("this machine has an RDMA device")
    text = bare_site.start_client("doctor", as_json=False).wait().expect(0).stdout
    assert "transfers will use TCP" in text and "cure: " in text and "Ready: 0 problems" in text


def test_a_folder_that_is_missing_or_a_file_is_a_problem(bare_site):
    (bare_site.source / "file").touch()
    for name in ("missing\x1b", "file", ""):
        assert finding(doctor(bare_site, name).expect(1), "disk")["level"] == "problem"
    assert "\x1b" not in bare_site.start_client("doctor", "missing\x1b", as_json=False).wait().stdout


def test_a_host_that_refuses_io_uring_and_a_disk_that_fails(bare_site):
    disk = {"under": bare_site.source, "lacks": "io_uring"}
    outcome = doctor(bare_site, ".", "--size", "2MiB", env=simulate(disk=disk)).expect(0)
    assert "io_uring_disabled" in finding(outcome, "io_uring")["cure"] and outcome.report["disk"]["bytes"] == 2 << 20

    outcome = doctor(bare_site, ".", "--size", "2MiB", env=simulate(disk=disk | {"fault": "error", "on": "write"}))
    assert "Input/output error" in finding(outcome.expect(1), "disk")["message"]
