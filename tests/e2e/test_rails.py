"""Rails: a job uses every pair of RDMA ports, and outlives the loss of one."""
from pathlib import Path

import pytest

from lab.pair import Lab
from tests.e2e.harness import VOLUME, on_lanes, wait_until
from tests.e2e.trees import frames
from tests.sim.preload import simulate

MIB = 1 << 20


@pytest.fixture(scope="module")
def lab():
    """With two cables. The service has a second address on the first."""
    with Lab(cables=2) as booted:
        booted.b.run("ip", "address", "add", "192.0.2.3/24", "dev", "eth0")
        yield booted


@pytest.fixture
def railed(bare_site, lab):
    bare_site.serve("--allow-unencrypted", address="0.0.0.0")
    yield bare_site
    for cable in (0, 1):
        lab.shape("", cable)


def start_send(site, *flags, folder="in"):
    url = f"fw://{site.receiver.address}:{site.service.port}/{VOLUME}/{folder}"
    return site.start_send(".", "--no-encrypt", *flags, to=url, transport="auto")


def rails(outcome):
    return [(rail["port"], rail["peer_port"], rail["lanes"], rail["lost"]) for rail in outcome.report["rails"]]


def bytes_out(host, cable):
    return int(host.call(Path.read_text, Path(f"/sys/class/net/eth{cable}/statistics/tx_bytes")))


@on_lanes("rxe")
def test_lanes_are_dealt_over_ports_and_rail_chooses(railed, lab):
    railed.write(frames(1, 1000))

    def send(*flags):
        return start_send(railed, *flags).wait()

    outcome = send("--lanes", 5).expect(0)
    assert rails(outcome) == [("rxe0:1", "rxe0:1", 3, False), ("rxe1:1", "rxe1:1", 2, False)], outcome.stderr
    for choice in ("rxe1", lab.b.addresses[1]):
        assert rails(send("--rail", choice).expect(0)) == [("rxe1:1", "rxe1:1", 1, False)]
    railed.assert_all_landed()

    # Dead from the start, and behind a neighbour entry that is still good, so that nothing says so.
    lab.shape("loss 100%", cable=1)
    outcome = send().expect(0)
    assert rails(outcome) == [("rxe0:1", "rxe0:1", 2, False)]
    assert f"without the rail to {lab.b.addresses[1]}" in outcome.stderr
    assert "without rxe1:1" in send("--rail", "rxe0,rxe1").expect(0).report["warnings"][0]["message"]


# On the first cable the command channel goes too. Soft-iWARP never notices a cut by itself.
@pytest.mark.parametrize("lane, cut", [
    pytest.param("rxe", 0, marks=pytest.mark.lab),
    *(pytest.param(device, cut, marks=[pytest.mark.lab, pytest.mark.long])
      for device, cut in (("rxe", 1), ("siw", 0), ("siw", 1)))], indirect=["lane"])
def test_cutting_a_rail_midway_loses_nothing(railed, lab, cut):
    railed.write(frames(3, 8 * MIB))
    before = [bytes_out(lab.a, cable) for cable in (0, 1)]
    lab.shape("rate 8mbit", cut)
    lab.shape("rate 80mbit", 1 - cut)

    job = start_send(railed)
    wait_until(lambda: all(bytes_out(lab.a, cable) > before[cable] + MIB for cable in (0, 1)), interval=0.1)
    lab.shape("loss 100%", cut)
    outcome = job.wait().expect(0)

    assert outcome.report["transport"] == "rdma" and outcome.report["reconnections"] == 1
    assert [lost for *_, lost in rails(outcome)] == [cut == 0, cut == 1]
    assert outcome.files == (3, 0, 0)
    railed.assert_all_landed()


@on_lanes("sim")
@pytest.mark.sanitize
def test_a_rail_that_does_not_exist_is_refused_with_those_that_do(site):
    site.write(frames(1, 1000))
    assert "sim0:1" in site.send(".", "--rail", "mlx5_9").expect(2).stderr
    assert "which has 127.0.0.1" in site.send(".", "--rail", "127.0.0.9").expect(2).stderr
    assert not site.landed()
    assert rails(site.send(".", "--rail", "sim0:1,127.0.0.1", "--lanes", 1).expect(0)) == [
        ("sim0:1", "sim0:1", 1, False)]


@pytest.mark.long
@on_lanes("sim")
def test_a_lane_that_goes_silent_is_given_up(bare_site):
    bare_site.serve(env=simulate({"fault": "stall", "at": 3}))
    bare_site.write(frames(4, MIB))
    outcome = bare_site.send(".", "--lanes", 1).expect(0)
    assert "silent for" in outcome.stderr
    bare_site.assert_all_landed()
