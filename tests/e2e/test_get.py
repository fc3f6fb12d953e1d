"""framewire get. The client runs in `site.source`, and fetches into `here`."""
import shutil
import signal

import pytest

from tests.e2e import trees
from tests.e2e.harness import BUILD, every_lane, on_lanes, wait_until
from tests.e2e.pictures import faults, framewire, shot
from tests.e2e.service_kit import add_key, ask, configure
from tests.e2e.trees import KIB, MIB, frames

SHOT = frames(5, 70 * KIB) | {"shot/movie.mov": 2 * MIB + 3, "shot/empty": b"", "shot/none": None,
                              "shot/deep/a b\\é": 9, "shot/deep/link": "../movie.mov"}
SECRET = b"not in the volume"


def stock(site, entries):
    site.receiver.call(trees.write, site.service.volume, entries)


def start_get(site, path, *flags, to="here", **options):
    return site.start_client("get", site.service.url(path), to, "--transport", site.lane.transport, *flags, **options)


def get(site, path, *flags, **options):
    return start_get(site, path, *flags, **options).wait()


def got(site, folder="here"):
    return site.sender.call(trees.describe, site.source / folder)


def assert_all_got(site):
    assert got(site) and got(site) == site.landed("")


def await_bytes(site):
    wait_until(lambda: site.service.metric("framewire_sent_bytes_total") > 0)


@every_lane
def test_a_folder_arrives_and_is_not_fetched_twice(site):
    stock(site, SHOT)
    first = get(site, "shot", "--read-back").expect(0)
    assert (first.files, first.report["transport"]) == ((8, 0, 0), site.lane.transport)
    assert first.report["bytes_sent"] == 5 * 70 * KIB + 2 * MIB + 12
    assert_all_got(site)
    again = get(site, "shot").expect(0)
    assert (again.files, again.report["bytes_sent"]) == ((0, 8, 0), 0)


@on_lanes("tcp", "sim")
def test_clear_payload_on_several_lanes(bare_site):
    bare_site.serve("--allow-unencrypted")
    stock(bare_site, frames(12, MIB + 1))
    assert not get(bare_site, "shot", "--no-encrypt", "--lanes", 3).expect(0).report["encrypted"]
    assert_all_got(bare_site)


@pytest.mark.parametrize("path, flags, names", [
    ("shot/", [], "shot shot/a.0001.dpx shot/a.0002.dpx shot/a.0003.dpx shot/x.txt"),
    ("shot/.", ["--exclude", "*.dpx"], "x.txt"),
    ("", ["--exclude", "*.dpx"], "show show/shot show/shot/x.txt"),
    (".", ["--exclude", "a.*"], "shot shot/x.txt"),
    ("shot/x.txt", [], "x.txt"),
    ("shot/a.%04d.dpx", ["--frames", "1-3x2"], "a.0001.dpx a.0003.dpx"),
    ("shot/a.[0002-0003].dpx", [], "a.0002.dpx a.0003.dpx"),
    ("shot/a.####.dpx", ["--frames", "1", "--handles", "1"], "a.0001.dpx a.0002.dpx"),
])
def test_what_a_source_selects(site, path, flags, names):
    stock(site, shot([1, 2, 3]) | {"shot/x.txt": 4})
    get(site, path, *flags).expect(0)
    assert sorted(got(site)) == names.split()


def test_refusals_write_nothing(site):
    stock(site, shot([1, 3]))
    site.write({"file": 1})
    for path, flags, to, status in [
            ("absent", [], "here", 4), ("shot/b.%04d.dpx", [], "here", 4), ("shot", ["--frames", "1-3"], "here", 4),
            ("shot", [], "file", 4), ("shot", [], "file/below", 4), ("shot/../..", [], "here", 2),
            ("shot", [], site.service.url(), 2), ("shot", ["--no-encrypt"], "here", 3),
            ("shot", add_key(site, "drop", "--write", "show"), "here", 3)]:
        refused = get(site, path, *flags, to=to).expect(status)
        assert str(site.far) not in refused.stdout and list(site.sources()) == ["file"]
    get(site, "shot", *add_key(site, "viewer", "--read", "show")).expect(0)


def test_conflicts_dry_runs_and_overwriting(site):
    stock(site, {"shot/a": b"theirs", "shot/b": b"new"})
    assert get(site, "shot", "--dry-run").expect(0).report["would_send"] == ["here/shot/a", "here/shot/b"]
    assert not site.sources()
    site.write({"here/shot/a": b"my own"})
    clash = get(site, "shot").expect(1)
    assert (clash.files, faults(clash, "errors")) == ((1, 0, 1), {"here/shot/a": "conflict"})
    assert (site.source / "here/shot/a").read_bytes() == b"my own"
    assert get(site, "shot", "--overwrite", "--checksum").expect(0).files == (1, 1, 0)
    assert_all_got(site)


def test_damage_gaps_and_the_report(site):
    entries = shot([1, 2, 3, 5])
    entries["shot/a.0002.dpx"] = entries["shot/a.0002.dpx"][:-9]
    stock(site, entries)
    outcome = get(site, "shot", "--report", "page.html").expect(0)
    assert len(outcome.report["warnings"]) == 2 and "truncated" in faults(outcome, "warnings").values()
    assert outcome.report["frames_sent"] == 4
    page = (site.source / "page.html").read_text()
    assert "shot/a.%04d.dpx" in page and "data:image/jpeg" in page and "Digest of all frames" in page
    assert get(site, "shot", "--strict").expect(1).report["warnings"] == outcome.report["warnings"]
    assert_all_got(site)


def test_a_manifest_is_extended_and_checked(site):
    site.write(shot([1, 2]))
    site.send("shot", "--mhl").expect(0)
    assert len(get(site, "in/shot", "--mhl").expect(0).report["manifests"]) == 1
    assert len(list((site.source / "here/shot/ascmhl").glob("*.mhl"))) == 2
    assert framewire(site.source, "verify", "here/shot").expect(0).report["verified"] == 2
    stock(site, {"in/shot/a.0001.dpx": b"rotten"})
    assert get(site, "in/shot/a.0001.dpx", "--mhl", to="other").expect(1).kinds == ["mismatch"]


def test_the_service_caps_counts_and_records_it(site):
    stock(site, frames(8, MIB))
    configure(site, 'limit_rate = "10M"')
    assert get(site, "shot").expect(0).report["seconds"] > 0.5
    assert site.service.metric("framewire_sent_bytes_total") == 8 * MIB
    assert site.service.metric("framewire_files_total", direction="out") == 8
    [job] = wait_until(lambda: [job for job in ask(site, "jobs").report["jobs"] if job["state"] == "complete"])
    assert (job["direction"], job["folder"], job["bytes"]) == ("out", "shot", 8 * MIB)


@on_lanes("tcp", "sim")
def test_it_outlives_a_restart_of_the_service(site):
    stock(site, frames(24, MIB))
    job = start_get(site, "shot", "--limit-rate", "20M")
    wait_until(lambda: list((site.source / "here").glob("shot/plate.*")))
    site.service.kill()
    site.service.start()
    outcome = job.wait().expect(0)
    assert outcome.files == (24, 0, 0) and outcome.report["reconnections"] > 0
    assert_all_got(site)


def test_an_interrupted_file_resumes_midway(site):
    stock(site, {"movie.mov": 52 * MIB})
    state = {"XDG_STATE_HOME": str(site.near / "state")}
    job = start_get(site, "movie.mov", "--limit-rate", "20M", "--lanes", 1, env=state)
    wait_until(lambda: site.service.metric("framewire_sent_bytes_total") > 36 * MIB)  # A lane holds 24.
    job.process.signal(signal.SIGINT)
    job.wait().expect(130)
    assert "movie.mov" not in got(site)
    assert get(site, "movie.mov", env=state).expect(0).report["bytes_sent"] < 50 * MIB
    assert_all_got(site)
    assert (site.near / "state/framewire/ledger.db").exists()


def assert_kept_secret(site, outcome):
    assert str(site.far) not in outcome.stdout + outcome.stderr
    assert all(SECRET not in path.read_bytes() for path in site.source.rglob("*") if path.is_file())


@pytest.mark.parametrize("absolute", [False, True])
def test_no_link_leads_out_of_the_volume(site, absolute):
    trees.write(site.far, {"outside/a.0001.dpx": SECRET, "ascmhl/ascmhl_chain.xml": 5})
    outside = str(site.far / "outside") if absolute else "../../outside"
    stock(site, {"shot/out": outside, "shot/a.0001.dpx": f"{outside}/a.0001.dpx", "shot/fine": 3})
    for path, flags, status in [
            ("shot/out", [], 4), ("shot/out/a.0001.dpx", [], 4), ("shot/out/a.%04d.dpx", [], 4),
            ("shot/out/absent", [], 4), ("shot/a.0001.dpx", [], 4), ("shot/a.%04d.dpx", [], 1), ("shot", [], 1),
            ("shot", ["--follow-links"], 1), ("shot", ["--follow-links", "--mhl"], 1)]:
        outcome = get(site, path, *flags).expect(status)
        assert all("leads outside" in error["message"] for error in outcome.report["errors"])
        assert_kept_secret(site, outcome)
    assert "shot/fine" in got(site)


def test_absolute_links_inside_the_volume_work(site):
    volume = site.service.volume
    stock(site, {"plates/a": b"plate", "shot/own": 2, "shot/same": f"{volume}/shot/own",
                 "shot/far": f"{volume}/plates"})
    get(site, "shot", "--follow-links").expect(0)
    assert got(site)["shot/same"] == ("link", "own")
    assert (site.source / "here/shot/far/a").read_bytes() == b"plate"


def test_a_link_swapped_in_after_the_scan_is_not_followed(site):
    stock(site, frames(48, MIB) | {"shot/last/a.dpx": b"x" * len(SECRET)})
    last, outside = site.service.volume / "shot/last", site.far / "outside"
    trees.write(outside, {"a.dpx": SECRET})
    shutil.copystat(last / "a.dpx", outside / "a.dpx")
    job = start_get(site, "shot", "--limit-rate", "30M", "--lanes", 1)
    await_bytes(site)
    last.rename(site.far / "moved")
    last.symlink_to(outside)
    outcome = job.wait().expect(1)
    assert outcome.files == (48, 0, 1) and "outside the volume" in outcome.report["errors"][0]["message"]
    assert_kept_secret(site, outcome)


def test_a_link_in_the_folder_is_not_written_through(site):
    stock(site, {"shot/sub/a": 3, "shot/b": 3})
    site.write({"real/shot/sub": "../../elsewhere", "real/shot/b": "../../elsewhere/b",
                "elsewhere": None, "here": "real"})
    get(site, "shot", "--overwrite").expect(1)
    assert not got(site, "elsewhere") and got(site, "real")["shot/b"][0] == "file"


@pytest.mark.parametrize("lie", ["none", "climbing-name", "climbing-folder", "absolute-folder", "link-out",
                                 "other-name", "too-few", "untold-error", "wrong-tally", "manifest"])
def test_a_false_service_is_not_believed(bare_site, lie):
    site = bare_site
    outcome = site.start_client("get", "127.0.0.1:shot", "here", "--transport", "tcp", "--lanes", 1, "--retry-for", 0,
                                "--ssh", f"'{BUILD}/tests/false_service' {lie} '{site.source}'").wait()
    expected = {"none": [], "wrong-tally": ["mismatch"]}.get(lie, ["protocol"])
    assert outcome.kinds == expected and (outcome.status == 0) == (lie == "none")
    assert set(site.sources()) <= {"here", "here/shot"}
    assert (site.source / "here/shot").is_dir() or lie != "none"
