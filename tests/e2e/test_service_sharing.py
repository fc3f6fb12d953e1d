"""Budgets, the queue, rate caps and strangers. How fast and how even they are is measured in bench/."""
import resource
import signal
import socket
from contextlib import ExitStack

import pytest

from tests.e2e.harness import on_lanes, wait_until
from tests.e2e.service_kit import LONG_SHOT, SLOWLY, add_key, ask, configure, events, start_moving
from tests.e2e.trees import KIB, MIB, frames
from tests.sim.preload import source_on_disk


@pytest.mark.sanitize
@on_lanes("tcp", "sim")
def test_a_crowd_lands_whole_inside_the_memory_budget(site):
    site.write(frames(4, MIB + 1))
    configure(site, 'memory = "32M"\nlimit_rate = "40M"')
    site.service.process.signal(signal.SIGSTOP)  # So that they come at once, however slowly they start.
    jobs = [site.start_send("shot", to=str(number)) for number in range(24)]
    port = f"dport = :{site.service.port}"
    wait_until(lambda: len(site.sender.run("ss", "-Htn", "state", "established", port).stdout.splitlines()) == 24)
    site.service.process.signal(signal.SIGCONT)
    memory = []
    while not all(job.process.poll() for job in jobs):
        memory.append(site.service.metric("framewire_memory_bytes"))
    assert 16e6 < max(memory) <= 32e6
    assert any(["queued behind" in job.wait().expect(0).stderr for job in jobs])
    for number in range(len(jobs)):
        site.assert_all_landed(str(number))
    wait_until(lambda: site.service.metric("framewire_memory_bytes") == 0)


def test_a_lone_job_has_its_whole_ring(site):
    site.write(LONG_SHOT)
    start_moving(site, "long", *SLOWLY, "--lanes", 2)
    assert site.service.metric("framewire_slots") == 2 * 24


def test_the_key_with_fewer_jobs_goes_first(site):
    site.write(LONG_SHOT | {"a.raw": KIB})
    configure(site, "max_jobs = 2")
    operator = add_key(site, "operator", "--write", "show")
    first, _ = (start_moving(site, "long", *SLOWLY, to=name) for name in "ab")
    site.start_send("long", *SLOWLY, to="c").process.wait_for_output("queued behind 2 jobs")
    urgent = site.start_send("a.raw", *operator)
    urgent.process.wait_for_output("queued behind 3 jobs")
    assert [job["state"] for job in ask(site, "jobs").report["jobs"]] == ["running"] * 2 + ["queued"] * 2
    first.process.signal(signal.SIGINT)
    urgent.wait(8).expect(0)


@pytest.mark.sanitize
@pytest.mark.parametrize("stalled", ["process", "disk"])
def test_a_stalled_job_gives_up_its_place_and_resumes(site, stalled):
    site.write(frames(10, MIB))
    configure(site, "max_jobs = 1\nstall_seconds = 1")
    if stalled == "process":
        stuck = start_moving(site, "shot", *SLOWLY)
        stuck.process.signal(signal.SIGSTOP)
    else:
        disk = source_on_disk(site, fault="stall", on="read", stall_ms=3000)
        stuck = site.start_send("shot", "--no-frame-checks", env=disk)
        stuck.process.wait_for_output("struck")
    site.send("shot", to="other", timeout=15).expect(0)
    assert "lost its place" in events(site, "audit")[0]["error"]
    stuck.process.signal(signal.SIGCONT)
    assert stuck.wait().expect(0).report["reconnections"] == 1
    site.assert_all_landed()


def test_a_slow_job_keeps_its_place(site):
    site.write({"a.raw": MIB})
    configure(site, "max_jobs = 1\nstall_seconds = 1")
    slow = site.start_send("a.raw", "--limit-rate", "500K", "--retry-for", 0)
    wait_until(lambda: site.service.metric("framewire_active_jobs"))
    site.send("a.raw", to="other").expect(0)
    slow.wait().expect(0)


@on_lanes("tcp", "sim")
@pytest.mark.parametrize("setting, flags", [('limit_rate = "10 MB/s"', ()), ("", ("--limit-rate", "10M"))])
def test_a_cap_is_never_outrun(site, setting, flags):
    site.write(frames(5, 2_000_000))
    configure(site, setting)
    report = site.send("shot", "--lanes", 3, *flags).expect(0).report
    assert report["seconds"] > 0.95 and report["bottleneck"] == "rate_cap"
    site.assert_all_landed()


def test_a_rate_that_is_unclear_is_refused(site):
    site.write({"a.raw": 1})
    for rate in ("fast", "200", "1Gb", "1,5G", "-5M", "1e400", "200MM"):
        assert "--limit-rate" in site.send("a.raw", f"--limit-rate={rate}").expect(2).stderr


@pytest.mark.sanitize
def test_connections_that_show_no_key_lock_nobody_out(site):
    site.write({"a.raw": KIB})
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with ExitStack() as stack:
        for _ in range(600):
            stack.enter_context(socket.create_connection((site.service.address, site.service.port)))
        site.send("a.raw", timeout=9).expect(0)  # Sooner than any of them times out.
        assert site.service.metric("framewire_unauthenticated_connections_total") >= 600 - 256
    assert 0 < len(events(site, "connection refused")) <= 60


@on_lanes("rxe")
@pytest.mark.parametrize("restart", [False, True])
def test_both_ends_of_a_lane_use_the_traffic_class(site, restart):
    site.write({"a.raw": 64 * KIB})
    configure(site, "traffic_class = 104")
    if restart:  # The listener then has the class too, which only iWARP cards need and must do no harm here.
        site.service.stop()
        site.service.start()
    marked = "udp dst port 4791 and ip[1] & 0xfc == 104"
    with ExitStack() as stack:
        captures = [stack.enter_context(site.receiver.spawn("tcpdump", "-nc1", "-iany", "-Zroot",
                                                            f"{marked} and {way} host {site.service.address}"))
                    for way in ("src", "dst")]
        for capture in captures:
            capture.wait_for_output("listening on")
        site.send("a.raw").expect(0)
        assert all(capture.wait(10).status == 0 for capture in captures)
