"""The lab does what other tests rely on it for."""
import os
from pathlib import Path

import pytest

from tests.e2e.harness import LAB_LANES, on_lanes


@on_lanes(*LAB_LANES)
def test_verbs_cross_the_cable_unless_it_is_cut(lane, rough_lab):
    def ping_works(within_seconds):
        rping = ["rping", "-V", "-C", 3, "-a", lane.receiver.address]
        with lane.receiver.spawn("stdbuf", "-oL", *rping, "-s", "-d") as server:
            server.wait_for_output("rdma_listen")
            return lane.sender.run("timeout", within_seconds, *rping, "-c", check=False).status == 0

    assert ping_works(30)
    rough_lab.shape("loss 100%")
    assert not ping_works(2)


@pytest.mark.long
@on_lanes("rxe")
def test_a_power_cut_loses_all_that_was_not_flushed(bare_site, rough_lab):
    host, path = rough_lab.b, bare_site.far / "file"
    host.run("fstrim", host.disk)
    host.run("fallocate", "--length", 8192, path)
    write = ["dd", "if=/dev/urandom", f"of={path}", "bs=4096", "count=1", "oflag=direct"]
    host.run(*write, "conv=notrunc,fsync")
    host.call(os.sync)
    flushed = host.call(Path.read_bytes, path)
    host.run(*write, "conv=notrunc", "seek=1")
    host.call(Path.write_bytes, bare_site.far / "cached", b"frame")
    assert host.call(Path.read_bytes, path) != flushed

    host.cut_power()
    host.boot()

    assert host.call(os.listdir, bare_site.far) == ["file"]
    assert host.call(Path.read_bytes, path) == flushed
