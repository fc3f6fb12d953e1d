"""Disks that fill, fail, stall or lack features, and sources that change while they are read."""
import os
import subprocess
from contextlib import ExitStack, closing, contextmanager

import pytest

from tests.e2e.harness import Site, on_lanes
from tests.e2e.trees import KIB, MIB, frames
from tests.sim.preload import ALWAYS, serve_on_disk, source_on_disk

VICTIM, VICTIM_BYTES = "shot/victim.raw", 3 * MIB + 5
SHOT = frames(6, MIB + 1) | {VICTIM: VICTIM_BYTES, "shot/note.txt": b"graded"}
either_disk_queue = pytest.mark.parametrize("lacks", ["", "io_uring"], ids=["io_uring", "threads"])


def assert_only_the_victim_failed(site, outcome, kind, cause):
    outcome.expect(1)
    [error] = outcome.report["errors"]
    assert error["file"].endswith(VICTIM) and error["kind"] == kind and cause in error["message"], error
    assert outcome.files == (len(SHOT) - 1, 0, 1)
    assert set(site.landed()) == {"shot", *SHOT} - {VICTIM}


@contextmanager
def small_volume(site, size):
    """A real file system with little room, and a service on it."""
    volume = site.far / "volume"
    volume.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "small", volume]).returncode != 0:
        pytest.skip("mounting a small file system needs root")
    try:
        yield volume
    finally:
        subprocess.run(["umount", "--lazy", volume], check=True)


def test_a_job_that_cannot_fit_is_refused_before_anything_is_written(bare_site):
    with small_volume(bare_site, 8 * MIB) as volume:
        bare_site.serve()
        bare_site.write(frames(10, MIB))
        assert bare_site.send("shot").expect(4).kinds == ["refused"]
        assert list(volume.iterdir()) == []


def test_what_has_landed_needs_no_more_room(bare_site):
    with small_volume(bare_site, 8 * MIB):
        bare_site.serve()
        bare_site.write(frames(6, MIB))
        bare_site.send("shot").expect(0)
        bare_site.write(frames(7, MIB))
        assert bare_site.send("shot").expect(0).files == (1, 6, 0)


@pytest.mark.sanitize
@on_lanes("tcp", "sim")
def test_a_disk_that_fills_stops_the_job_and_the_next_one_finishes_it(bare_site):
    site, count = bare_site, 120
    with small_volume(site, 128 * MIB) as volume:
        site.serve()
        site.write(frames(count, MIB))
        job = site.start_send("shot", "--lanes", 1, env=source_on_disk(site, fault="stall", on="read", stall_ms=500))
        job.process.wait_for_output("struck")
        with open(volume / "another program's", "wb") as hog:
            os.posix_fallocate(hog.fileno(), 0, 120 * MIB)
        outcome = job.wait().expect(1)
        assert any(error["kind"] == "disk_full" and "plate." in error["file"] + error["message"]
                   for error in outcome.report["errors"]), outcome.report
        assert outcome.report["bytes_sent"] < count * MIB / 2
        landed = site.assert_nothing_wrong_landed()
        os.unlink(hog.name)
        assert site.send("shot").expect(0).files == (count - len(landed), len(landed), 0)
        site.assert_all_landed()


@either_disk_queue
def test_a_disk_that_is_found_full_only_by_a_write(bare_site, lacks):
    serve_on_disk(bare_site, lacks=lacks, fault="full", on="write", size=VICTIM_BYTES, times=ALWAYS)
    bare_site.write(SHOT)
    assert "disk_full" in bare_site.send("shot").expect(1).kinds
    assert VICTIM not in bare_site.assert_nothing_wrong_landed()


@pytest.mark.sanitize
@either_disk_queue
def test_a_failed_write_ends_one_file(bare_site, lacks):
    serve_on_disk(bare_site, lacks=lacks, fault="error", on="write", size=VICTIM_BYTES, at=2, times=ALWAYS)
    bare_site.write(SHOT)
    assert_only_the_victim_failed(bare_site, bare_site.send("shot"), "write_failed", "Input/output error")


@pytest.mark.sanitize
@either_disk_queue
def test_a_failed_read_ends_one_file(site, lacks):
    site.write(SHOT)
    disk = source_on_disk(site, lacks=lacks, fault="error", on="read", size=VICTIM_BYTES, at=2, times=ALWAYS)
    assert_only_the_victim_failed(site, site.send("shot", env=disk), "unreadable", "Input/output error")


def test_a_failed_flush_is_never_tried_again_on_the_same_bytes(bare_site):
    # Like Linux, this disk reports the error once, and would answer a second flush with success.
    serve_on_disk(bare_site, fault="error", on="flush", size=VICTIM_BYTES)
    bare_site.write(SHOT)
    assert_only_the_victim_failed(bare_site, bare_site.send("shot"), "write_failed", "Input/output error")
    again = bare_site.send("shot").expect(0)
    assert again.files == (1, len(SHOT) - 1, 0) and again.report["bytes_sent"] == VICTIM_BYTES


@pytest.mark.parametrize("count", [3, 300], ids=["each", "in groups"])
def test_nothing_counts_while_flushes_fail(bare_site, count):
    serve_on_disk(bare_site, fault="error", on="flush", times=ALWAYS)
    bare_site.write(frames(count, KIB))
    outcome = bare_site.send("shot").expect(1)
    assert outcome.files[:2] == (0, 0) and "Input/output error" in outcome.report["errors"][0]["message"]
    assert bare_site.assert_nothing_wrong_landed() == set()


def test_whichever_flush_fails_the_status_says_so(bare_site):
    """Fails the first flush of a job, then the second, and so on, until the job has no more."""
    bare_site.write({"shot/a/one": 5, "shot/b/two": MIB})
    service = serve_on_disk(bare_site)
    settings = service.env["FRAMEWIRE_SIM_DISK"]
    for flush in range(1, 100):
        service.kill()
        service.env["FRAMEWIRE_SIM_DISK"] = f"{settings},fault=error,on=flush,at={flush}"
        service.start()
        outcome = bare_site.send("shot", to=f"{flush}/in")
        if "struck" not in service.log():
            break
        outcome.expect(1)
    assert 4 < flush < 99 and outcome.status == 0


def test_read_back_finds_a_disk_that_stored_other_bytes(bare_site):
    serve_on_disk(bare_site, fault="corrupt", on="write", size=VICTIM_BYTES, times=ALWAYS)
    bare_site.write(SHOT)
    assert_only_the_victim_failed(bare_site, bare_site.send("shot", "--read-back"), "mismatch", "other bytes")


def rewrite_keeping_mtime(path):
    before = path.stat()
    with open(path, "r+b") as file:
        file.write(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "grew": lambda path: os.truncate(path, VICTIM_BYTES + MIB),
    "shrank": lambda path: os.truncate(path, MIB + 7),
    "vanished": os.unlink,
    "changed": rewrite_keeping_mtime,
}


@pytest.mark.sanitize
@pytest.mark.parametrize("change", CHANGES)
def test_a_source_that_changes_while_it_is_read_never_lands(site, change):
    site.write(SHOT)
    disk = source_on_disk(site, fault="stall", on="read", size=VICTIM_BYTES, at=2, stall_ms=400)
    job = site.start_send("shot", env=disk)
    job.process.wait_for_output("struck")
    CHANGES[change](site.source / VICTIM)
    assert_only_the_victim_failed(site, job.wait(), "changed", change)


HOSTS = {
    "docker": "io_uring",
    "zfs": "direct+fallocate+rename-flags+local-disk",
    "nfs": "fallocate+rename-flags+local-disk",
    "fuse": "direct+fallocate+rename-flags+links+locks+local-disk",
    "no nameless files": "tmpfile",
}


@pytest.mark.parametrize("host", HOSTS)
def test_hosts_as_they_really_are(bare_site, host):
    site, lacks = bare_site, HOSTS[host]
    service = serve_on_disk(site, lacks=lacks)
    site.write(SHOT | {"shot/empty": 0, "shot/movie.mov": 17 * MIB + 1})
    outcome = site.send("shot", env=source_on_disk(site, lacks=lacks)).expect(0)
    site.assert_all_landed()
    assert all(f"lacks {feature}" in service.log() for feature in lacks.split("+"))
    if host == "docker":
        assert "thread pool" in service.log() and "thread pool" in outcome.stdout + outcome.stderr
    site.write({VICTIM: b"regraded"})
    assert site.send("shot").expect(1).kinds == ["conflict"]
    site.send("shot", "--overwrite").expect(0)
    site.assert_all_landed()


@on_lanes("tcp", "sim")
def test_a_sparse_file_stays_sparse_and_needs_only_the_room_that_it_takes(bare_site):
    with small_volume(bare_site, 8 * MIB):
        bare_site.serve()
        with open(bare_site.source / "cache.img", "wb") as file:
            for offset in (5, 40 * MIB - 2, 90 * MIB):
                os.pwrite(file.fileno(), b"data", offset)
            file.truncate(128 * MIB + 3)
        assert bare_site.send("cache.img").expect(0).report["bytes_sent"] <= 5 * MIB
        bare_site.assert_all_landed()
        assert (bare_site.destination / "cache.img").stat().st_blocks * 512 < MIB


def test_a_slow_disk_is_not_taken_for_a_dead_peer(lane):
    """Each stall outlasts the 20 s after which a silent peer is lost. They run at once to share the wait."""
    stall = {"fault": "stall", "stall_ms": 22_000}
    with ExitStack() as stack:
        jobs = {}
        for operation in ("read", "write", "flush"):
            site = stack.enter_context(closing(Site(lane)))
            serve_on_disk(site, on=operation, **stall)
            site.write(SHOT)
            disk = source_on_disk(site, on=operation, **stall)
            jobs[site] = site.start_send("shot", "--retry-for", 0, env=disk)
        for site, job in jobs.items():
            assert job.wait().expect(0).report["seconds"] >= 22
            site.assert_all_landed()
