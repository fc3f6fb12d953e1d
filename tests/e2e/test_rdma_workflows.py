"""The ways of sending that other tests run on the simulated device, once each on the kernel's own RDMA."""
from pathlib import Path

from tests.e2e import trees
from tests.e2e.harness import SERVICE, Service, on_lanes, wait_until
from tests.e2e.test_workflows import frame, name
from tests.e2e.trees import KIB, frames


@on_lanes("rxe", long=["siw"])
def test_following_and_fanning_out(site):
    second = Service(site.receiver, site.far / "second").start()
    try:
        key = site.near / "second.key"
        site.sender.call(Path.touch, key, 0o600)
        site.sender.call(Path.write_bytes, key, site.receiver.call(Path.read_bytes, second.state / "client.key"))
        site.write({name(1): frame(1)})
        job = site.start_send("s.[0001-0002].dpx", "--follow", "--also", second.url(), "--also-key", key)
        wait_until(lambda: name(1) in site.landed(), interval=0.2)
        site.write({name(2): frame(2)})
        assert [one["transport"] for one in job.wait().expect(0).report["destinations"]] == ["rdma"] * 2
    finally:
        second.stop()
    site.assert_all_landed()
    assert site.receiver.call(trees.describe, second.volume / "in") == site.sources()


@on_lanes("rxe", long=["siw"])
def test_shards_at_once(site):
    site.write(frames(6, 70 * KIB))
    jobs = [site.start_send("shot", "--shard", f"{number}/2") for number in (1, 2)]
    assert [job.wait().expect(0).files for job in jobs] == [(3, 0, 0)] * 2
    site.assert_all_landed()


@on_lanes("rxe", long=["siw"])
def test_the_far_end_of_ssh_takes_rdma_both_ways(bare_site):
    """A shell stands in for the login, which test_ssh.py covers, so both ends are on one host."""
    site, host = bare_site, bare_site.sender
    site.write(frames(3, 70 * KIB))
    flags = ["--ssh", "sh -c 'eval \"$2\"' ssh", "--remote-program", SERVICE, "--transport", "rdma"]
    far = f"{host.address}:{site.near}/far"
    for arguments in (["send", "shot", far], ["get", f"{far}/shot", site.near / "back"]):
        assert site.start_client(*arguments, *flags).wait().expect(0).report["transport"] == "rdma"
    assert host.call(trees.describe, site.near / "back") == site.sources()
