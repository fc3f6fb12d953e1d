"""send --follow and send --also."""
import os
import signal
import time
from pathlib import Path

import pytest

from tests.e2e import trees
from tests.e2e.harness import Service, on_lanes, settle, wait_until
from tests.e2e.pictures import oiiotool
from tests.sim.preload import source_on_disk

MIB = 1 << 20
HEADER_BYTES = 2048


def frame(number, width=64, height=32):
    """A 10-bit RGB DPX frame."""
    header = bytearray(HEADER_BYTES)
    header[0:16] = b"SDPX" + HEADER_BYTES.to_bytes(4, "big") + b"V2.0\0\0\0\0"
    header[770:780] = (1).to_bytes(2, "big") + width.to_bytes(4, "big") + height.to_bytes(4, "big")
    header[800:806] = bytes([50, 0, 0, 10, 0, 1])
    header[1920:1924] = b"\xff" * 4
    return bytes(header) + number.to_bytes(4, "big") * (width * height)


def name(number):
    return f"s.{number:04d}.dpx"


class Render:
    """A folder that frames are written to while a job follows it."""

    def __init__(self, site):
        self.site, self.folder = site, site.source / "shot"
        self.folder.mkdir()

    def write(self, number, length=None):
        (self.folder / name(number)).write_bytes(frame(number)[:length])

    def landed(self):
        """The frames at the destination. Each must be whole."""
        found = {int(path.name.split(".")[1]): path.read_bytes() for path in self.site.destination.rglob("s.*.dpx")}
        assert all(content == frame(number) for number, content in found.items())
        return set(found)

    def wait_for(self, *numbers):
        wait_until(lambda: self.landed() >= set(numbers))


@pytest.fixture
def render(site):
    return Render(site)


@on_lanes("tcp", "sim")
def test_frames_leave_as_they_finish_and_no_half_frame_lands(site, render):
    job = site.start_send("shot/s.[0001-0005].dpx", "--follow")
    render.write(1, 5000)  # Cut short and closed.
    render.write(2, 0)  # A farm's placeholder.
    with open(render.folder / name(4), "wb", buffering=0) as sized:  # Its full length from the start.
        sized.write(frame(4)[:5000].ljust(len(frame(4)), b"\0"))
        render.write(3)
        render.wait_for(3)
        render.write(5)
        render.wait_for(5)
        assert render.landed() == {3, 5}
        render.write(1)
        render.wait_for(1)
        wait_until(lambda: site.service.metric("framewire_playable_frame") == 1)
        render.write(2)
        wait_until(lambda: site.service.metric("framewire_playable_frame") == 3)
        jobs = site.start_client("jobs", site.service.url("", ""), as_json=False).wait().expect(0)
        assert "playable through frame 3" in jobs.stdout
        sized.seek(0)
        sized.write(frame(4))
    outcome = job.wait().expect(0)
    assert outcome.files == (5, 0, 0) and outcome.report["bytes_sent"] == 5 * len(frame(1))
    assert outcome.report["transport"] == site.lane.transport and render.landed() == {1, 2, 3, 4, 5}
    assert site.service.metric("framewire_jobs_total") == 1


@pytest.mark.parametrize("flags", [(), ("--mhl",)], ids=["plain", "with a manifest"])
def test_a_marker_ends_the_job_and_sidecars_go_last(site, render, flags):
    job = site.start_send("shot", "--follow", "--until", "done", *flags)
    (render.folder / "sound.wav").write_bytes(b"RIFF")
    render.write(1)
    render.write(2)
    render.wait_for(1, 2)
    assert not (site.destination / "shot/sound.wav").exists()
    render.write(3)
    (site.source / "done").touch()
    assert job.wait().expect(0).files == (4, 0, 0)
    if flags:
        site.start_client("verify", site.destination / "shot").wait().expect(0)
    else:
        (site.source / "done").unlink()
        site.assert_all_landed()


@pytest.mark.parametrize("extension", ["jpg", "png"])
def test_jpeg_and_png_frames_leave_once_they_have_their_end(site, render, extension):
    oiiotool(site.near, f"--pattern noise 64x32 3 -d uint8 -o whole.{extension}")
    whole = (site.near / f"whole.{extension}").read_bytes()
    first, second = (f"shot/s.000{number}.{extension}" for number in (1, 2))
    site.write({first: whole[:-1], second: whole})
    job = site.start_send("shot", "--follow", "--frames", "1-2")
    wait_until((site.destination / second).exists)
    assert not (site.destination / first).exists()
    site.write({first: whole})
    assert job.wait().expect(0).files == (2, 0, 0) and (site.destination / first).read_bytes() == whole


def test_what_never_finishes_is_named_and_held_back(site, render):
    render.write(1)
    render.write(2, 5000)
    outcome = site.send("shot/s.%04d.dpx", "--frames", "1-3", "--follow", "--idle", "0.5").expect(1)
    messages = {error["file"]: error["message"] for error in outcome.report["errors"]}
    assert "never came: 3" in messages["shot/s.%04d.dpx"] and "truncated" in messages[f"shot/{name(2)}"]
    assert outcome.files == (1, 0, 1) and render.landed() == {1}


def test_a_frame_rendered_again_after_it_landed_is_not_missed(site, render):
    job = site.start_send("shot", "--follow", "--until", "done")
    render.write(1)
    render.wait_for(1)
    (render.folder / name(1)).write_bytes(frame(9))
    (site.source / "done").touch()
    assert job.wait().expect(1).kinds == ["conflict"]


def test_a_frame_that_is_lost_from_the_destination_is_sent_again(site, render):
    job = site.start_send("shot", "--follow", "--until", "done")
    render.write(1)
    render.write(2)
    wait_until(lambda: site.service.metric("framewire_playable_frame") == 2)
    (site.destination / "shot" / name(1)).unlink()
    (site.source / "done").touch()
    assert job.wait().expect(0).report["bytes_sent"] == 3 * len(frame(1)) and render.landed() == {1, 2}


def test_a_frame_with_its_length_and_not_its_picture_does_not_complete_the_range(site, render):
    render.write(1)
    render.write(2, 3000)
    os.truncate(render.folder / name(2), len(frame(2)))
    outcome = site.send("shot/s.[0001-0002].dpx", "--follow", "--idle", "1").expect(1)
    assert "not been written" in outcome.report["errors"][0]["message"] and render.landed() == {1}


def test_waiting_for_the_render_is_not_blamed_on_a_disk(site, render):
    job = site.start_send("shot/s.%04d.dpx", "--frames", "1-1", "--follow")
    time.sleep(1.5)
    render.write(1)
    assert job.wait().expect(0).report["bottleneck"] == "writer"


def test_following_goes_on_across_a_restart_of_the_service(site, render):
    job = site.start_send("shot/s.%04d.dpx", "--frames", "1-2", "--follow")
    render.write(1)
    render.wait_for(1)
    site.service.kill()
    site.service.start()
    render.write(2)
    assert job.wait().expect(0).files == (2, 0, 0) and render.landed() == {1, 2}


@pytest.fixture
def second(site):
    """Another service, with a key of its own, and the flags that send to it too."""
    service = Service(site.receiver, site.far / "second", env=site.lane.service_env).start()
    yield service, ("--also", service.url(), "--also-key", service.state / "client.key")
    service.stop()


def bytes_read_from_disk(run):
    """By the kernel's count, which a parent takes over from the children that it has waited for."""
    def count():
        return int(Path("/proc/self/io").read_text().split("read_bytes: ")[1].split()[0])
    before = count()
    run()
    return count() - before


def evict(site, fresh=False):
    os.sync()
    for path in site.source.rglob("*.bin"):
        with open(path) as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        if fresh:
            path.touch()


# Fresh files are shared through the page cache, and settled ones by the jobs themselves.
@on_lanes("tcp", "sim")
@pytest.mark.parametrize("settled", [False, pytest.param(True, marks=pytest.mark.sanitize)])
def test_two_receivers_cost_one_read_of_the_source(site, second, settled):
    service, also = second
    site.write({f"shot/{index}.bin": 8 * MIB + index for index in range(8)})
    if settled:
        settle()
    evict(site, fresh=not settled)
    outcomes = []
    read = bytes_read_from_disk(lambda: outcomes.append(site.send("shot", *also).expect(0)))
    assert 64 * MIB <= read < 1.5 * 64 * MIB
    assert [(one["transport"], one["files"]["sent"]) for one in outcomes[0].report["destinations"]] == [
        (site.lane.transport, 8)] * 2
    site.assert_all_landed()
    assert trees.describe(service.volume / "in") == site.sources()


@pytest.fixture
def cold_file(site):
    """One whose reads the jobs share."""
    site.write({"shot/a.bin": 3 * MIB})
    settle()
    evict(site)
    return site.source / "shot/a.bin"


def test_a_late_receiver_is_not_given_what_the_source_held_before(site, second, cold_file):
    service, also = second
    service.process.signal(signal.SIGSTOP)
    job = site.start_send("shot", *also)
    wait_until((site.destination / "shot/a.bin").exists)
    trees.alter(cold_file)
    settle()
    evict(site)
    service.process.signal(signal.SIGCONT)
    job.wait().expect(0)
    assert trees.describe(service.volume / "in") == site.sources()


def test_a_read_that_fails_for_one_receiver_is_tried_again_for_the_other(site, second, cold_file):
    service, also = second
    outcome = site.send("shot", *also, env=source_on_disk(site, fault="error", on="read")).expect(1)
    copies = [folder / "shot/a.bin" for folder in (site.destination, service.volume / "in")]
    assert sorted(one["status"] for one in outcome.report["destinations"]) == [0, 1]
    assert [copy.read_bytes() for copy in copies if copy.exists()] == [cold_file.read_bytes()]


def test_a_dead_receiver_fails_only_itself(site, second):
    service, also = second
    service.stop()
    site.write({"shot/a": MIB})
    outcome = site.send("shot", *also).expect(1)
    assert [one["status"] for one in outcome.report["destinations"]] == [0, 3]
    site.assert_all_landed()


def test_a_frozen_receiver_is_left_behind_and_catches_up(site, second):
    service, also = second
    site.write({"shot/a": MIB})
    (site.source / "shot/long").write_bytes(os.urandom(MIB) * 200)  # More than the lead allowed, and one lane's slots.
    service.process.signal(signal.SIGSTOP)
    started = time.monotonic()
    job = site.start_send("shot", *also, "--lanes", 1)
    wait_until((site.destination / "shot/long").exists)
    assert time.monotonic() - started > 2, "the first job did not wait for the second at all"
    service.process.signal(signal.SIGCONT)
    job.wait().expect(0)
    assert trees.describe(service.volume / "in") == site.sources()
