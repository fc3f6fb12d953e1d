"""The receiving lab host loses power, and with it whatever its disk had not flushed."""
import os

import pytest

from lab.host import Host
from tests.e2e import trees
from tests.e2e.harness import on_lanes, wait_until
from tests.e2e.trees import KIB, MIB, frames

pytestmark = on_lanes("rxe")

# A few files are flushed one by one, and a crowd of them together.
FEW = frames(2, MIB + 5, "shot/plate") | {"shot/a/b/notes.txt": 100, "shot/empty": None, "shot/latest": "plate"}
CROWD = frames(150, 9 * KIB, "shot/proxy")
NO_FLUSH = "int fsync() { return 0; } int fdatasync() { return 0; } int syncfs() { return 0; }"


def serve_on_a_settled_disk(site, **options):
    site.serve(**options)
    site.receiver.call(os.sync)
    # The lab's disk loses unflushed writes only to blocks that it knows to be free.
    site.receiver.run("fstrim", site.receiver.disk)


def cut_power(site):
    site.receiver.cut_power()
    site.service.kill()
    site.receiver.boot()


def survives_a_cut_after_exit_0(site, shot):
    site.write(shot)
    site.send("shot").expect(0)
    cut_power(site)
    return site.landed() == site.sources()


@pytest.mark.parametrize("shot", [pytest.param(FEW, id="few"), pytest.param(CROWD, id="crowd", marks=pytest.mark.long)])
def test_exit_0_means_that_everything_is_on_the_disk(bare_site, rough_lab, shot):
    serve_on_a_settled_disk(bare_site)
    assert survives_a_cut_after_exit_0(bare_site, shot)


def test_that_check_fails_with_the_flush_taken_out(bare_site, rough_lab, tmp_path):
    (tmp_path / "no_flush.c").write_text(NO_FLUSH)
    Host().run("gcc", "-shared", "-fPIC", "no_flush.c", "-o", "no_flush.so", cwd=tmp_path)
    serve_on_a_settled_disk(bare_site, env={"LD_PRELOAD": str(tmp_path / "no_flush.so")})
    assert not survives_a_cut_after_exit_0(bare_site, FEW)


@pytest.mark.long
def test_a_skipped_file_is_flushed_too(bare_site, rough_lab):
    site = bare_site
    serve_on_a_settled_disk(site)
    site.receiver.call(trees.write, site.destination, FEW)
    assert survives_a_cut_after_exit_0(site, FEW)


@pytest.mark.parametrize("after_files", [20, *(pytest.param(count, marks=pytest.mark.long) for count in (1, 50, 90))])
def test_a_cut_midway_loses_no_acknowledged_file(bare_site, rough_lab, after_files):
    site, shot = bare_site, frames(150, 60 * KIB + 1)
    serve_on_a_settled_disk(site)
    site.write(shot)
    rough_lab.shape("rate 10mbit")
    job = site.start_send("shot", "--retry-for", 0)

    def enough_acknowledged():
        count = site.service.metric("framewire_files_total", outcome="landed")
        return count >= after_files and count

    counted = wait_until(enough_acknowledged, interval=0.2)
    cut_power(site)
    rough_lab.shape("")

    acknowledged = job.wait().expect(3).files[0]
    survivors = site.assert_nothing_wrong_landed()
    assert max(counted, acknowledged) <= len(survivors) < len(shot)

    site.service.start()
    assert site.send("shot").expect(0).files == (len(shot) - len(survivors), len(survivors), 0)
    site.assert_all_landed()
