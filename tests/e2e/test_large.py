"""Real frames and large jobs."""
import os
import random

import pytest

from lab.host import Host
from tests.e2e import trees
from tests.e2e.harness import on_lanes
from tests.e2e.trees import GIB, MIB

pytestmark = pytest.mark.unsanitized


def test_the_sample_frames_cross_over_tcp(samples, site):
    site.send(samples / "frames").expect(0)
    assert site.landed("in/frames") == trees.describe(samples / "frames") != {}


@pytest.fixture(params=["made here", "public samples"])
def real_frames(request, tmp_path):
    """A folder on this machine, which lab hosts see too."""
    if request.param == "public samples":
        return request.getfixturevalue("samples") / "frames"
    Host().run("oiiotool", "--frames", "1001-1004", "--pattern", "noise:seed={FRAME_NUMBER}", "1024x540", 3,
               "-d", "uint10", "-o", tmp_path / "sh010.%04d.dpx")
    return tmp_path


@on_lanes("rxe")
def test_frames_cross_by_roce_with_default_settings(real_frames, site, lab):
    expected = trees.describe(real_frames)
    payload = sum(entry[2] for entry in expected.values() if entry[0] == "file")
    before = lab.b.roce_counters()["rcvd_pkts"]

    report = site.start_client("send", real_frames, site.service.url()).wait(300).expect(0).report

    assert site.landed(f"in/{real_frames.name}") == expected
    assert (report["transport"], report["encrypted"], report["bytes_sent"]) == ("rdma", True, payload)
    largest_packet = 4096
    assert lab.b.roce_counters()["rcvd_pkts"] - before >= payload / largest_packet > 1000


@pytest.mark.parametrize("stride", [
    pytest.param(GIB, id="sparse"), pytest.param(MIB, id="dense", marks=pytest.mark.long),
])
def test_a_file_of_over_4_gib(site, stride):
    source, noise = site.source / "feature.mov", random.Random(4).randbytes(MIB - 8)
    with open(source, "wb") as file:
        for offset in range(0, 4 * GIB + 1, stride):
            os.pwrite(file.fileno(), offset.to_bytes(8) + noise, offset)
        os.pwrite(file.fileno(), b"the end", 4 * GIB + MIB)
    site.send(source, timeout=600).expect(0)
    site.receiver.run("cmp", source, site.destination / source.name, timeout=600)


@pytest.mark.long
def test_a_sequence_of_3_gb(site):
    site.write(trees.frames(96, 4096 * 2160 * 4 + 8192))
    assert site.send("shot", timeout=600).expect(0).files == (96, 0, 0)
    site.assert_all_landed()


def test_more_files_and_folders_than_a_process_may_open(bare_site):
    site, few_descriptors = bare_site, ["prlimit", "--nofile=1024:1024"]
    site.serve(prefix=few_descriptors)
    site.write(trees.frames(4000, 100) | {f"shot/take{take}/slate.txt": 10 for take in range(1500)})
    assert site.send("shot", prefix=few_descriptors).expect(0).files == (5500, 0, 0)
    site.assert_all_landed()
