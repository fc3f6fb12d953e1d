"""The real RDMA lane on the simulated device, which aborts a program that breaks a rule of any card."""
import os
import random
import signal
import time
from pathlib import Path

import pytest

from tests.e2e.harness import on_lanes, wait_until
from tests.e2e.trees import KIB, MIB, SLOT, frames
from tests.sim.preload import new_seed, simulate, source_on_disk

SHOT = frames(20, MIB)
NOTICE_OFFSETS = {"type": 0, "slot": 4, "length": 8, "key": 12, "sequence": 16}
on_the_device = on_lanes("sim")


def random_shot(dice):
    sizes = [0, 1, 4095, 4097, 70 * KIB, SLOT - 1, SLOT, SLOT + 1, 3 * SLOT + 5]
    shot = {f"shot/{dice.randrange(4)}/{index}": dice.choice(sizes) for index in range(dice.randint(5, 30))}
    return shot | {"shot/movie.mov": dice.choice([MIB, 17 * MIB + 3])}


def random_trouble(dice, folder):
    """One program's settings, and whether they can make a file fail."""
    verbs = {"seed": dice.randrange(1 << 32), "delay_us": dice.choice([0, 200, 3000])}
    disk = {"under": folder, "seed": dice.randrange(1 << 32), "short_one_in": dice.choice([2, 20]),
            "delay_us": dice.choice([1, 2000]),
            "lacks": dice.choice(["", "", "io_uring", "direct+fallocate+rename-flags+local-disk"])}
    if dice.random() < 0.6:
        verbs |= {"fault": "sever", "one_in": 25, "times": dice.randint(1, 3)}
    if failing := dice.random() < 0.3:
        disk |= {"fault": "error", "on": dice.choice(["read", "write", "flush"]), "one_in": 15, "times": 2}
    return simulate(verbs, disk), failing


@pytest.mark.sanitize
@on_the_device
@pytest.mark.parametrize("run", [*range(6), *(pytest.param(run, marks=pytest.mark.long) for run in range(6, 150))])
def test_three_jobs_under_seeded_delays_breaks_and_failed_io(bare_site, run):
    site, dice = bare_site, random.Random(new_seed())
    shot = random_shot(dice)
    site.write(shot)
    service_env, service_failing = random_trouble(dice, site.far / "volume")
    site.serve("--allow-unencrypted", env=service_env)
    jobs = {}
    for folder in "abc":
        env, failing = random_trouble(dice, site.source)
        flags = ["--lanes", dice.randint(1, 4), *dice.choice([[], [], ["--no-encrypt"], ["--read-back"]])]
        jobs[folder] = site.start_send("shot", *flags, to=folder, env=env), failing or service_failing
    for folder, (job, failing) in jobs.items():
        outcome = job.wait()
        # The service's disk fails twice at most, so the third job after this one meets no error.
        for _ in range(3):
            if outcome.status == 0:
                break
            assert failing and outcome.status == 1, outcome
            assert all("Input/output error" in error["message"] for error in outcome.report["errors"]), outcome
            assert sum(outcome.files[:2]) <= len(site.assert_nothing_wrong_landed(folder))
            outcome = site.send("shot", to=folder)
        assert sum(outcome.expect(0).files) == len(shot)
        site.assert_all_landed(folder)


def forgeries(*fields):
    """Notices that are repeated, and notices with one of these fields out of range."""
    repeated = [pytest.param({"fault": fault}, id=fault) for fault in ("duplicate", "stale", "replay")]
    garbled = [pytest.param({"fault": "garble", "offset": NOTICE_OFFSETS[field]}, id=field) for field in fields]
    return pytest.mark.parametrize("tampering", repeated + garbled)


def assert_refused_and_repaired(site, outcome, complaint):
    assert outcome.expect(0).report["reconnections"] == 1 and complaint in outcome.stderr, outcome
    site.assert_all_landed()


def send_to_a_deceived_service(site, tampering, *flags):
    """Another job is in mid-flight on the same service, and must not notice."""
    site.write(SHOT)
    # The other job's few messages never reach `at`.
    site.serve("--allow-unencrypted", env=simulate({"at": 12, **tampering}))
    held = source_on_disk(site, fault="stall", on="read", at=2, stall_ms=200)
    other = site.start_send(*sorted(SHOT)[:3], "--retry-for", 0, "--lanes", 1, to="other", env=held)
    other.process.wait_for_output("struck")
    other.process.signal(signal.SIGSTOP)
    outcome = site.send("shot", "--lanes", 1, *flags)
    other.process.signal(signal.SIGCONT)
    assert other.wait().expect(0).files == (3, 0, 0)
    return outcome


@pytest.mark.sanitize
@on_the_device
@forgeries("type", "slot", "length", "sequence")
def test_forged_descriptors(bare_site, tampering):
    assert_refused_and_repaired(bare_site, send_to_a_deceived_service(bare_site, tampering), "refused a notice")


@pytest.mark.sanitize
@on_the_device
@pytest.mark.parametrize("flags", [[], ["--no-encrypt"]], ids=["sealed", "clear"])
@pytest.mark.parametrize("tampering", [
    pytest.param({"fault": "flip", "offset": SLOT // 2}, id="payload"),
    pytest.param({"fault": "flip", "offset": SLOT + 3}, id="table"),
    pytest.param({"fault": "lose-write"}, id="an earlier parcel"),
])
def test_damaged_parcels(bare_site, tampering, flags):
    assert_refused_and_repaired(bare_site, send_to_a_deceived_service(bare_site, tampering, *flags), "damaged")


@pytest.mark.sanitize
@on_the_device
@forgeries("type", "slot", "key", "sequence")
def test_forged_credits(site, tampering):
    site.write(frames(48, MIB))
    outcome = site.send("shot", "--lanes", 2, env=simulate({"at": 3, **tampering}))
    assert_refused_and_repaired(site, outcome, "refused a notice")


@on_the_device
def test_with_no_fault_nothing_is_sent_twice(bare_site):
    """Repair must not be what hides a buffer that was reused too early."""
    late = simulate({"seed": new_seed(), "delay_us": 2000})
    bare_site.serve("--allow-unencrypted", env=late)
    bare_site.write(frames(60, MIB))
    for folder, flags in (("sealed", []), ("clear", ["--no-encrypt"])):
        outcome = bare_site.send("shot", "--retry-for", 0, "--lanes", 1, *flags, to=folder, env=late).expect(0)
        assert outcome.report["bytes_sent"] == 60 * MIB
        bare_site.assert_all_landed(folder)


@pytest.mark.long
@on_the_device
def test_a_lane_that_goes_silent_does_not_hang_the_job(bare_site):
    bare_site.serve(env=simulate({"fault": "stall", "at": 5}))
    bare_site.write(SHOT)
    bare_site.send("shot", "--lanes", 1, timeout=90).expect(0)
    assert "sim-verbs: struck" in bare_site.service.log()
    bare_site.assert_all_landed()


def holdings(service):
    """The simulated device holds a descriptor for each protection domain, so its pinned memory counts too."""
    process = Path("/proc", str(service.process.pid))
    status = dict(line.split(":") for line in (process / "status").read_text().splitlines())
    return {"descriptors": len(os.listdir(process / "fd")), "threads": int(status["Threads"]),
            "pinned": status["VmPin"].strip(), "locked": status["VmLck"].strip()}


def holdings_at_rest(service):
    wait_until(lambda: service.metric("framewire_active_jobs") == 0)
    time.sleep(0.3)
    return holdings(service)


@on_the_device
@pytest.mark.parametrize("count", [45, pytest.param(1000, marks=pytest.mark.long)])
def test_jobs_of_which_a_third_are_aborted_leak_nothing(site, count):
    dice = random.Random(new_seed())
    site.write(frames(3, 300 * KIB))
    started = time.monotonic()
    site.send("shot").expect(0)
    job_seconds = time.monotonic() - started
    before = holdings_at_rest(site.service)
    # A job that is to be aborted cannot finish first, since its last read does not return.
    stuck = source_on_disk(site, fault="stall", on="read", at=3, stall_ms=60_000)
    for index in range(count):
        options = {"to": str(index), "transport": dice.choice(["rdma", "tcp"])}
        if index % 3:
            site.send("shot", **options).expect(0)
        else:
            job = site.start_send("shot", env=stuck, **options)
            time.sleep(dice.uniform(0, job_seconds))
            assert job.process.kill().status == -signal.SIGKILL
    wait_until(lambda: holdings_at_rest(site.service) == before, timeout=30)
