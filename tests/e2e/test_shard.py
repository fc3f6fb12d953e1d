"""send --shard: the shares cover the source exactly, and shards that run together leave each other alone."""
import json
import os
import random
import re
import shutil
from collections import Counter
from contextlib import contextmanager
from copy import copy

import pytest

from lab import ports
from tests.e2e import trees
from tests.e2e.harness import on_lanes, wait_until
from tests.e2e.pictures import framewire, shot
from tests.e2e.service_kit import configure
from tests.e2e.test_bad_input import WITHOUT_PRIVILEGE
from tests.e2e.test_faults_disk import small_volume
from tests.e2e.trees import KIB, MIB, frames


@contextmanager
def second_service(site, prefix=()):
    """The same volume and keys behind another port and ledger, as on another data mover."""
    first, second = site.service, copy(site.service)
    second.state, second.prefix = site.far / "second", prefix
    second.config = second.state / first.config.name
    while abs(second.port - first.port) < 3:
        second.port = ports.free_run(first.address, 3)
    second.metrics_port = second.port + 2
    shutil.copytree(first.state, second.state, ignore=shutil.ignore_patterns("*.db*"))
    second.config.write_text(first.config.read_text().replace(f"port = {first.port}", f"port = {second.port}")
                             .replace(f":{first.metrics_port}", f":{second.metrics_port}"))
    try:
        yield second.start()
    finally:
        second.stop()


def share(site, shard, *sources, **options):
    return site.send(*sources, "--shard", shard, "--dry-run", **options).expect(0).report["would_send"]


@pytest.mark.sanitize
@pytest.mark.parametrize("count", [1, 3, 7, 40])
def test_every_file_link_and_empty_folder_is_in_exactly_one_shard(site, count):
    site.write(frames(12, 10 * KIB, "job/a/b") | frames(5, 0, "job/c") | {
        "job/mix.wav": MIB, "job/none/at/all": None, "job/void": None, "job/a/link": "b", b"job/\xff": 5, "loose": 9})
    sources, seen = site.sources(), Counter()
    for number in range(1, count + 1):
        site.send("job", "loose", "--shard", f"{number}/{count}", to=f"{number}").expect(0)
        landed = site.landed(f"{number}")
        assert landed.items() <= sources.items()
        seen.update(name for name in landed if not any(other.startswith(name + "/") for other in landed))
    assert seen == {name: 1 for name in sources if not any(other.startswith(name + "/") for other in sources)}


@pytest.mark.parametrize("seed", range(3))
def test_shares_are_balanced_by_size(site, seed):
    chance = random.Random(seed)
    sizes = {f"reel{index}.mov": chance.randrange(2000, 9000) * MIB for index in range(4)}
    sizes |= {f"{index // 200}/f.{index:04}.raw": chance.randrange(1, 100) * MIB for index in range(600)}
    site.write(dict.fromkeys(sizes, 0))
    for name, size in sizes.items():
        os.truncate(site.source / name, size)
    loads = [sum(sizes[os.path.normpath(name)] for name in share(site, f"{k}/5", ".")) for k in range(1, 6)]
    assert sum(loads) == sum(sizes.values()) and max(loads) < 1.02 * sum(loads) / 5


def test_a_share_depends_only_on_names_and_sizes(site):
    entries = frames(150, KIB, "a") | frames(150, KIB, "b") | {"x": 9, "y": 9}
    site.write(entries)
    trees.write(site.near / "other mount", dict(reversed(entries.items())))
    for shard in ("1/3", "2/3"):
        elsewhere = share(site, shard, *(site.near / "other mount" / name for name in "ybxa"))
        assert {name.split("other mount/")[1] for name in elsewhere} == set(share(site, shard, *"abxy"))


@pytest.mark.sanitize
@on_lanes("tcp", "sim")
def test_shards_run_at_once_through_two_services(bare_site):
    site = bare_site
    site.write(frames(200, 40 * KIB, "job/a") | frames(100, 3 * KIB, "job/b/c") | {"job/empty": None})
    folders = ["job", "job/a", "job/b", "job/b/c", "job/empty"]
    for folder in folders:
        os.chmod(site.source / folder, 0o750)
        os.utime(site.source / folder, (1e9, 1e9))
    services = [site.serve()]
    with second_service(site) as second:
        services.append(second)
        jobs = [site.start_send("job", "--shard", f"{k}/4", to=services[k % 2].url()) for k in range(1, 5)]
        assert sum(job.wait().expect(0).files[0] for job in jobs) == 300
    site.assert_all_landed()
    assert {(site.destination / folder).stat().st_mtime for folder in folders} == {1e9}


def test_a_shard_that_ends_does_not_shut_another_out_of_a_read_only_folder(bare_site):
    site = bare_site
    site.serve(prefix=WITHOUT_PRIVILEGE)
    site.write(frames(16, 256 * KIB))
    os.chmod(site.source / "shot", 0o500)
    slow = site.start_send("shot", "--shard", "2/2", "--limit-rate", "1M")
    wait_until((site.destination / "shot").exists)
    site.send("shot", "--shard", "1/2").expect(0)
    slow.wait().expect(0)
    assert site.landed()["shot"] == ("folder", "0o700")
    assert site.send("shot").expect(0).files == (0, 16, 0)
    site.assert_all_landed()


def test_a_killed_shard_resumes_midway_after_another_has_ended(site):
    site.write({"reels/a.mov": 32 * MIB, "reels/b.mov": 32 * MIB})
    job = site.start_send("reels", "--shard", "1/2", "--limit-rate", "10M")
    wait_until(lambda: site.service.metric("framewire_received_bytes_total") >= 8 * MIB)
    job.process.kill()
    wait_until(lambda: site.service.metric("framewire_active_jobs") == 0)
    site.send("reels", "--shard", "2/2").expect(0)
    assert 0 < site.send("reels", "--shard", "1/2").expect(0).report["bytes_sent"] <= 28 * MIB
    site.assert_all_landed()


def test_a_shard_does_not_claim_the_whole(site):
    site.write(frames(4, KIB))
    said = site.send("shot", "--shard", "1/2", as_json=False).expect(0).stdout
    assert "Shard 1 of 2" in said and "Keep the source" in said and "Everything" not in said
    assert site.send("shot", "--shard", "2/2").report["shard"] == {"number": 2, "count": 2}


def test_on_complete_waits_for_the_last_send(site):
    heard = site.far / "heard"
    configure(site, volume=f"on_complete = {json.dumps([shutil.which('tee'), '-a', str(heard)])}")
    site.write(frames(4, KIB))
    for flags in (["--shard", "1/2"], ["--shard", "2/2"], []):
        site.send("shot", *flags).expect(0)
    site.service.stop()
    assert [json.loads(line)["total_files"] for line in heard.read_text().splitlines()] == [4]


def test_only_real_gaps_are_reported_and_only_once(site):
    site.write(shot(frame for frame in range(1, 41) if frame != 33))
    warnings = [one for k in (1, 2, 3) for one in site.send("shot", "--shard", f"{k}/3").expect(0).report["warnings"]]
    assert [(one["kind"], one["message"]) for one in warnings] == [("gap", "missing frame 33")]


def test_a_shard_needs_room_only_for_its_share(bare_site):
    with small_volume(bare_site, 8 * MIB):
        bare_site.serve()
        bare_site.write(frames(12, MIB))
        assert bare_site.send("shot", "--shard", "1/2").expect(0).files == (6, 0, 0)
        assert "no room" in bare_site.send("shot", "--shard", "2/2").expect(4).stderr


def test_the_last_send_catches_a_source_that_changed_between_shards(site):
    site.write(frames(8, KIB))
    site.send("shot", "--shard", "1/2").expect(0)
    site.write({"shot/a late arrival": KIB})
    site.send("shot", "--shard", "2/2").expect(0)
    lacking = site.sources().keys() - site.landed().keys()
    assert lacking and site.send("shot", "--mhl").expect(0).files[0] == len(lacking)
    framewire(site.destination, "verify", "shot").expect(0)

    site.send("shot", "--shard", "1/1", to="again").expect(0)
    site.write({"shot/a late arrival": bytes(KIB)})
    assert site.send("shot", "--mhl", to="again").expect(1).kinds == ["conflict"]


def test_the_last_send_extends_a_history_and_leaves_out_what_the_source_lost(site):
    site.write(frames(8, KIB))
    site.send("shot", "--mhl", to="card").expect(0)
    card = site.service.volume / "card/shot"
    (card / "stray").write_text("x")
    for shard in ("1/2", "2/2"):
        site.send(card, "--shard", shard).expect(0)
    (card / "stray").unlink()
    assert site.send(card, "--mhl").expect(0).files[0] == 0
    assert len(list((site.destination / "shot/ascmhl").glob("*.mhl"))) == 2
    assert "stray" in framewire(site.destination, "verify", "shot").stdout


ARRAY = {"SLURM_ARRAY_TASK_MIN": "5", "SLURM_ARRAY_TASK_MAX": "7", "SLURM_ARRAY_TASK_COUNT": "3",
         "SLURM_ARRAY_TASK_ID": "6", "SLURM_PROCID": "0"}
STEP = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3"}


@pytest.mark.parametrize("variables, place", [(ARRAY, (2, 3)), (STEP, (4, 4)), (ARRAY | STEP, (8, 12))])
def test_the_place_comes_from_an_array_a_step_or_both(site, variables, place):
    site.write({"a": 1})
    assert tuple(site.send("a", "--shard", "slurm", env=variables).expect(0).report["shard"].values()) == place


def test_bad_shards_are_refused_with_the_cure(site):
    site.write({"a": 1})
    for arguments, variables, cure in [
            *((text, {}, "K/N") for text in ("2", "1/", "/2", "1/2/3", "1.5/2", "1/99999999999", "one")),
            ("0/4", {}, "from 1/4 to 4/4"), ("5/4", {}, "from 1/4 to 4/4"), ("1/0", {}, "1 to 100000"),
            ("1/2 --mhl", {}, "without --shard"), ("1/2 --report r.html", {}, "without --shard"),
            ("slurm", {"SLURM_NTASKS": "4", "SLURM_PROCID": "0"}, "srun"),
            ("slurm", ARRAY | {"SLURM_ARRAY_TASK_MAX": "9"}, "no gaps"),
            ("slurm", STEP | {"SLURM_PROCID": "x"}, "SLURM_PROCID")]:
        assert re.search(cure, site.send("a", "--shard", *arguments.split(), env=variables).expect(2).stderr)
    assert not site.landed()
