"""The same command again: what is skipped, what is carried on, and what is cleared away."""
import mmap
import os
import random
import shutil
import signal
import time

import pytest

from tests.e2e.harness import on_lanes, settle, wait_until
from tests.e2e.trees import KIB, MIB, alter, frames, is_hidden
from tests.sim.preload import ALWAYS, new_seed, serve_on_disk, source_on_disk

SHOT = frames(8, MIB + 1) | frames(40, KIB, "shot/proxy")
FRAME = min(SHOT)
MOVIE_BYTES = 64 * MIB + 9


def hidden(site, folder="in"):
    return {name for name in site.landed(folder) if is_hidden(name)}


def start_and_hold_midway(site, *arguments, stall_ms=60_000):
    """Start a job whose source disk stops answering 48 MiB into the movie."""
    disk = source_on_disk(site, fault="stall", on="read", size=MOVIE_BYTES, at=48, stall_ms=stall_ms)
    job = site.start_send(*arguments, "--lanes", 1, env=disk)
    job.process.wait_for_output("struck")
    wait_until(lambda: site.service.metric("framewire_received_bytes_total") >= 24 * MIB)
    return job


def kill_client(site, job):
    job.process.kill()
    wait_until(lambda: site.service.metric("framewire_active_jobs") == 0)


def test_the_ledger_spares_reading_and_never_hides_a_change(bare_site):
    """One story, since each fresh source costs a wait of 2 s."""
    site = bare_site
    service = serve_on_disk(site, fault="stall", on="read", stall_ms=0, times=ALWAYS)
    watched = source_on_disk(site, fault="stall", on="read", stall_ms=0, times=ALWAYS)

    def rerun(*flags):
        """Whether the sending end and the receiving end read anything, in a job that must skip it all."""
        reads_before = service.log().count("struck")
        outcome = site.send("shot", *flags, env=watched).expect(0)
        assert outcome.files == (0, len(SHOT), 0) and outcome.report["bytes_sent"] == 0
        return "struck" in outcome.stderr, service.log().count("struck") > reads_before

    site.write(SHOT)
    settle()
    site.send("shot").expect(0)
    assert rerun() == (False, False)
    assert rerun("--checksum") == (True, True)
    service.kill()
    service.start()
    assert rerun() == (False, False)

    ledger = service.state / "ledger.db"
    for spoil in (ledger.unlink, lambda: ledger.write_bytes(random.Random(1).randbytes(ledger.stat().st_size)),
                  lambda: os.truncate(ledger, 5000)):
        service.stop()
        spoil()
        service.start()
        assert rerun() == (True, True)
        assert rerun() == (False, False)

    for path in (site.destination / FRAME, site.source / max(SHOT)):
        alter(path)
        before = site.landed()
        conflict = site.send("shot").expect(1)
        assert conflict.files == (0, len(SHOT) - 1, 1) and conflict.kinds == ["conflict"]
        assert site.landed() == before
        assert site.send("shot", "--overwrite").expect(0).files == (1, len(SHOT) - 1, 0)
        site.assert_all_landed()


@on_lanes("tcp", "sim")
def test_a_frame_rendered_again_at_once_is_found_and_only_it_is_sent(site):
    site.write(SHOT)
    site.send("shot").expect(0)
    alter(site.source / FRAME)
    [error] = site.send("shot").expect(1).report["errors"]
    assert error["file"].endswith(FRAME) and error["kind"] == "conflict" and "--overwrite" in error["message"]
    outcome = site.send("shot", "--overwrite").expect(0)
    assert outcome.files == (1, len(SHOT) - 1, 0) and outcome.report["bytes_sent"] <= SHOT[FRAME]
    site.assert_all_landed()


def test_a_dry_run_foretells_the_job_and_writes_nothing(site):
    site.write(SHOT)
    assert sorted(site.send("shot", "--dry-run").expect(0).report["would_send"]) == sorted(SHOT)
    assert list(site.service.volume.iterdir()) == []
    site.send("shot").expect(0)
    alter(site.source / FRAME)
    os.chmod(site.source / max(SHOT), 0o400)
    site.write({"shot/new/frame": 5})
    before = site.landed()
    assert site.send("shot", "--dry-run").expect(1).files == (0, len(SHOT) - 1, 1)
    foretold = site.send("shot", "--dry-run", "--overwrite").expect(0).report["would_send"]
    assert sorted(foretold) == ["shot/new/frame", FRAME]
    assert site.landed() == before


@pytest.mark.sanitize
@on_lanes("tcp", "sim")
@pytest.mark.parametrize("end", ["client", "service"])
def test_a_huge_file_carries_on_from_what_is_sound(site, end):
    site.write({"movie.mov": MOVIE_BYTES})
    job = start_and_hold_midway(site, "movie.mov")
    if end == "service":
        site.service.kill()
        site.service.start()
    kill_client(site, job)
    [partial] = site.landed()
    assert is_hidden(partial)
    # Neither the partial file nor the source can be taken on trust.
    for path, offset in ((site.destination / partial, 5), (site.source / "movie.mov", 3 * MIB)):
        with open(path, "r+b") as file:
            os.pwrite(file.fileno(), b"changed meanwhile", offset)
    assert site.send("movie.mov").expect(0).report["bytes_sent"] <= MOVIE_BYTES - 16 * MIB
    site.assert_all_landed()


def test_replacing_a_huge_file_carries_on_too(site):
    site.write({"movie.mov": MOVIE_BYTES})
    site.destination.mkdir()
    with open(site.destination / "movie.mov", "wb") as old:
        old.truncate(MOVIE_BYTES)
    job = site.start_send("movie.mov", "--overwrite", "--limit-rate", "20M")
    wait_until(lambda: site.service.metric("framewire_received_bytes_total") >= 8 * MIB)
    kill_client(site, job)
    assert site.send("movie.mov", "--overwrite").expect(0).report["bytes_sent"] <= MOVIE_BYTES - 8 * MIB
    site.assert_all_landed()


def test_files_that_are_all_hole_keep_their_length(site):
    for size in (1, 4096, 5000, 8191, 8192, MIB + 1):
        with open(site.source / str(size), "wb") as file:
            file.truncate(size)
    site.send(".").expect(0)
    site.assert_all_landed()


def test_a_folder_sent_onto_itself_is_no_copy(site):
    site.write({"shot/a": 5})
    site.send("shot").expect(0)
    assert site.send(site.destination / "shot").expect(1).kinds == ["conflict"]


def test_a_destination_that_is_swapped_midway_fails_the_job(site):
    site.write({"shot/a": 8 * MIB})
    job = site.start_send("shot", "--limit-rate", "8M")
    wait_until((site.destination / "shot").exists)
    job.process.signal(signal.SIGSTOP)
    site.destination.rename(site.service.volume / "old")
    (site.destination / "shot").mkdir(parents=True)
    job.process.signal(signal.SIGCONT)
    assert "moved or replaced" in job.wait().expect(1).report["errors"][-1]["message"]


def test_a_change_through_a_mapping_is_not_hidden_by_the_ledger(site):
    site.write({"a": 64 * KIB})
    with open(site.source / "a", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:3] = b"one"
        settle()
        site.send("a").expect(0)
        mapped[:3] = b"two"  # The page is dirty already, so the times stay.
    assert site.send("a").expect(1).kinds == ["conflict"]


def test_a_resume_that_neither_end_can_read_fails_and_does_not_hang(bare_site):
    site = bare_site
    serve_on_disk(site, fault="error", on="read", times=ALWAYS)
    site.write({"movie.mov": MOVIE_BYTES})
    kill_client(site, start_and_hold_midway(site, "movie.mov"))
    unreadable = source_on_disk(site, fault="error", on="read", size=MOVIE_BYTES, times=ALWAYS)
    assert site.start_send("movie.mov", env=unreadable).wait(20).expect(1).kinds == ["unreadable"]
    assert "struck" in site.service.log()
    site.send("movie.mov").expect(0)
    site.assert_all_landed()


def test_abandoned_work_is_cleared_and_a_live_jobs_is_not(site):
    site.write({"movie.mov": MOVIE_BYTES, "note.txt": b"graded"})
    live = start_and_hold_midway(site, "movie.mov", stall_ms=1500)
    live.process.signal(signal.SIGSTOP)
    [working] = hidden(site)
    users_own = site.destination / ".fw-notes.part"
    for path in (users_own, site.destination / f".fw-{'0' * 32}.part"):
        path.write_bytes(b"left behind")
    site.send("note.txt").expect(0)
    assert hidden(site) == {working, users_own.name}
    live.process.signal(signal.SIGCONT)
    live.wait().expect(0)
    users_own.unlink()
    site.assert_all_landed()


@pytest.mark.sanitize
@on_lanes("tcp", "sim")
def test_a_job_outlives_a_restart_of_the_service(site):
    site.write(SHOT | {"shot/z.mov": MOVIE_BYTES})
    job = start_and_hold_midway(site, "shot", stall_ms=500)
    site.service.kill()
    site.service.start()
    outcome = job.wait().expect(0)
    assert sum(outcome.files) == len(SHOT) + 1 and outcome.report["transport"] == site.lane.transport
    site.assert_all_landed()


def test_what_is_lost_while_the_service_is_away_is_sent_again(site):
    site.write(frames(16, MIB))
    job = site.start_send("shot", "--limit-rate", "10M")
    wait_until(lambda: site.service.metric("framewire_files_total", outcome="landed") >= 3)
    site.service.kill()
    shutil.rmtree(site.destination)
    site.service.start()
    assert job.wait().expect(0).files == (16, 0, 0)
    site.assert_all_landed()


def test_a_get_into_a_folder_that_is_moved_midway_fails(site):
    site.write({"shot/a": 8 * MIB})
    site.send("shot").expect(0)
    (site.near / "here").mkdir()
    job = site.start_client("get", site.service.url("in/shot"), site.near / "here", "--limit-rate", "8M")
    wait_until((site.near / "here/shot").exists)
    (site.near / "here").rename(site.near / "there")
    assert "was moved" in job.wait().expect(1).report["errors"][-1]["message"]


def test_a_service_that_stays_away_is_given_up_on(site):
    site.write({"movie.mov": MOVIE_BYTES})
    job = start_and_hold_midway(site, "movie.mov", "--retry-for", 1, stall_ms=300)
    site.service.kill()
    assert job.wait(15).expect(3).files[0] == 0
    assert site.assert_nothing_wrong_landed() == set()


@pytest.mark.parametrize("link", ["in", "in/shot", "in/shot/proxy", f"in/{FRAME}"])
def test_nothing_is_written_through_a_link(site, link):
    site.write(SHOT)
    outside = site.far / "outside"
    outside.mkdir()
    (outside / "precious").write_bytes(b"untouched")
    path = site.service.volume / link
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(outside / "precious" if link.endswith(".raw") else outside)
    assert site.send("shot").status in (1, 4)
    site.send("shot", "--overwrite")
    assert [(path.name, path.read_bytes()) for path in outside.iterdir()] == [("precious", b"untouched")]
    site.send("shot", to="elsewhere").expect(0)


@pytest.mark.unsanitized  # A kill can strike the leak checker, which runs as the program exits.
@on_lanes("tcp", "sim")
@pytest.mark.parametrize("kills", [10, pytest.param(200, marks=pytest.mark.long)])
def test_kills_of_either_end_at_random_moments(site, kills):
    dice = random.Random(new_seed())
    site.write(frames(6, 2 * MIB + 1) | frames(150, 3 * KIB, "shot/proxy") | {"shot/movie.mov": 18 * MIB})
    started = time.monotonic()
    site.send("shot").expect(0)
    job_seconds = time.monotonic() - started
    # A kill counts only if it cut a job short, and the time allowed adapts so that about one in five comes too late.
    # Up to three fall on one destination before it is finished.
    while kills > 0:
        shutil.rmtree(site.destination)
        for _ in range(dice.randint(1, 3)):
            job = site.start_send("shot", "--retry-for", 0)
            time.sleep(dice.uniform(0, job_seconds))
            if dice.random() < 0.5:
                job.process.kill()
                outcome = job.wait()
                wait_until(lambda: site.service.metric("framewire_active_jobs") == 0)
            else:
                site.service.kill()
                outcome = job.wait(30)
                site.service.start()
            assert outcome.status in (0, 3, -signal.SIGKILL), outcome
            if outcome.status == 0:
                site.assert_all_landed()
                job_seconds *= 0.8
                break
            landed = site.assert_nothing_wrong_landed()
            assert not outcome.report or sum(outcome.files[:2]) <= len(landed)
            kills -= 1
            job_seconds *= 1.05
        site.send("shot").expect(0)
        site.assert_all_landed()
