"""framewire probe: it measures a sound path, and tells the truth about an unsound one."""
import os
import re
import signal

import pytest

from tests.e2e.harness import LAB_LANES, SERVICE, every_lane, on_lanes
from tests.sim.preload import simulate

SMALL = ("--sizes", "1,4099,1MiB", "--depths", "1,3", "--parcels", 2, "--seconds", 20)


def start_probe(site, *arguments, port=None, **options):
    url = site.service.url("", volume="", port=port)
    return site.start_client("probe", url, "--transport", site.lane.transport, *arguments, **options)


def probe(site, *arguments, **options):
    return start_probe(site, *arguments, **options).wait()


@every_lane
@pytest.mark.sanitize
def test_each_size_and_depth_crosses_both_ways_on_each_lane(site):
    report = probe(site, *SMALL, "--lanes", 2).expect(0).report

    assert [(step["direction"], step["size"], step["depth"], step["parcels_by_lane"]) for step in report["steps"]] == [
        (direction, size, depth, [2, 2])
        for direction in ("up", "down") for size in (1, 4099, 1 << 20) for depth in (1, 3)]
    assert report["bytes_checked"] == 16 * (1 + 4099 + (1 << 20))
    for step in report["steps"]:
        trip = step["round_trip_microseconds"]
        assert 0 < trip["least"] <= trip["median"] <= trip["p99"] <= step["seconds"] * 1e6
        assert step["bytes_per_second"] == pytest.approx(step["bytes"] / step["seconds"])
    assert (report["transport"], report["protocol"]) == (site.lane.transport, 1)
    assert report["client"]["version"] == report["service"]["version"]
    assert not site.receiver.call(os.listdir, site.service.volume)
    if site.lane.name in ("sim", *LAB_LANES):
        fabric = "iWARP" if site.lane.name == "siw" else "RoCE"
        for lane in report["client"]["lanes"] + report["service"]["lanes"]:
            assert (lane["port"], lane["fabric"], lane["mtu"]) == (f"{site.lane.name}0:1", fabric, 4096)
            assert lane["initiator_depth"] == lane["responder_resources"] == 1


@on_lanes("sim")
def test_the_default_sweep_prints_a_table(site):
    text = probe(site, "--seconds", "0.005", as_json=False).expect(0).stdout

    assert len(re.findall(r"^(up|down) .*B/s", text, re.MULTILINE)) == 24
    assert "sim0:1, RoCE at 100 Gbit/s, MTU 4096" in text and "Every byte of" in text


@on_lanes("sim")
@pytest.mark.sanitize
@pytest.mark.parametrize("direction, victim, offset", [("up", "service", 0), ("down", "client", 70_000)])
def test_one_flipped_bit_is_found_and_placed(bare_site, direction, victim, offset):
    faulty = {victim: simulate({"fault": "flip", "at": 3, "offset": offset})}
    bare_site.serve(env=faulty.get("service"))

    outcome = probe(bare_site, "--direction", direction, "--sizes", 70_001, "--parcels", 5, "--seconds", 20,
                    "--lanes", 1, env=faulty.get("client")).expect(1)

    assert outcome.kinds == ["mismatch"]
    found = re.search(rf"to the {victim}'s sim0:1: byte {offset} of parcel \d on lane 0 is (\w+), not (\w+)",
                      outcome.stderr)
    assert (int(found[1], 16) ^ int(found[2], 16)).bit_count() == 1


@on_lanes("sim")
def test_a_slot_that_keeps_its_last_parcel_is_found(bare_site):
    bare_site.serve(env=simulate({"fault": "lose-write", "at": 4}))
    assert probe(bare_site, "--sizes", 64, "--depths", 1, "--parcels", 9, "--seconds", 20).expect(1).kinds == [
        "mismatch"]


@on_lanes(*LAB_LANES)
def test_the_fabric_is_asked_when_the_command_port_is_silent(site):
    rule = ("ipproto", "tcp", "dport", site.service.port, "prohibit")
    site.sender.run("ip", "rule", "add", *rule)
    try:
        blocked = probe(site).expect(3)
    finally:
        site.sender.run("ip", "rule", "delete", *rule)
    assert [answer["present"] for answer in blocked.report["fabric"]] == [True]
    assert "The service IS there" in blocked.stderr

    site.service.stop()
    absent = probe(site).expect(3)
    assert [answer["present"] for answer in absent.report["fabric"]] == [False]
    assert re.search("No service answers on the fabric.*nothing (listens|accepts)", absent.stderr)


def test_a_probe_needs_a_key_that_the_service_knows(site):
    site.sender.run(SERVICE, "init", site.near / "other", "--volume",
                    f"other={site.source}", "--listen", "127.0.0.1")
    outcome = probe(site, "--key", site.near / "other/client.key").expect(3)
    assert outcome.kinds == ["not_admitted"] and not outcome.report["steps"]


def test_limits_are_stated_and_an_interruption_ends_it(site):
    for arguments in (["--sizes", "2MiB"], ["--sizes", 0], ["--depths", 65], ["--seconds", 26], ["--parcels", 0],
                      ["--depths", ",".join(["1"] * 17)], ["--rail", "127.0.0.1"]):
        assert probe(site, *arguments).expect(2).kinds == ["usage"], arguments

    job = start_probe(site, "--sizes", 64, "--depths", 1, "--seconds", 200)
    job.process.wait_for_output("probing")
    job.process.signal(signal.SIGINT)
    job.wait(10).expect(130)
    probe(site, "--seconds", 0).expect(0)
