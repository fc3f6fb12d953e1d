"""Where each kind of source lands, and what becomes of links, modes and clashing names."""
import os

import pytest

from tests.e2e import trees

pytestmark = pytest.mark.sanitize


@pytest.mark.parametrize("typed, landed", [
    ("reel/shot", {"shot", "shot/a.raw"}),
    ("reel/shot/", {"shot", "shot/a.raw"}),
    ("./reel//shot//", {"shot", "shot/a.raw"}),
    ("reel/shot/.", {"a.raw"}),
    ("reel/shot/./", {"a.raw"}),
    ("reel/shot/a.raw", {"a.raw"}),
    ("{source}/reel/shot", {"shot", "shot/a.raw"}),
    (".", {"reel", "reel/shot", "reel/shot/a.raw"}),
])
def test_a_source_lands_under_its_own_name(site, typed, landed):
    site.write({"reel/shot/a.raw": 10})
    site.send(typed.format(source=site.source)).expect(0)
    assert set(site.landed()) == landed


@pytest.mark.parametrize("typed, folder", [
    ("new/nested/folder", "new/nested/folder"), ("slash/", "slash"), ("a%20b c?d#e", "a%20b c?d#e"), ("", ""),
])
def test_the_destination_is_literal_and_made_if_missing(site, typed, folder):
    site.write({"a.raw": 10})
    site.send("a.raw", to=typed).expect(0)
    assert site.landed(folder)["a.raw"] == site.sources()["a.raw"]


def test_several_sources_and_an_empty_folder(site):
    site.write({"a.raw": 10, "shot/b.raw": 20, "empty": None})
    assert site.send("a.raw", "shot", "empty").expect(0).files == (2, 0, 0)
    site.assert_all_landed()


def test_other_files_in_the_destination_are_left_alone(site):
    site.write({"shot/new.raw": 10})
    trees.write(site.destination, {"shot/old.raw": 20, "shot/.notes.part": 30})
    before = site.landed()
    site.send("shot", "--overwrite").expect(0)
    assert site.landed() == before | site.sources()


@pytest.mark.parametrize("sources", [("one/a.raw", "two/a.raw"), ("one/.", "two/."), ("one/.", "two/a.raw")])
def test_two_sources_for_one_target_are_refused(site, sources):
    site.write({"one/a.raw": b"one", "one/b.raw": 1, "two/a.raw": b"two"})
    outcome = site.send(*sources, "--overwrite").expect(4)
    assert "a.raw" in outcome.report["errors"][0]["message"]
    assert site.landed() == {}


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_folder_is_never_replaced_by_a_file(site, flags):
    site.write({"shot/clash": 10, "shot/fine.raw": 10})
    trees.write(site.destination, {"shot/clash/precious.raw": b"keep"})
    outcome = site.send("shot", *flags).expect(1)
    assert (outcome.files, outcome.kinds) == ((1, 0, 1), ["conflict"])
    assert (site.destination / "shot/clash/precious.raw").read_bytes() == b"keep"


def test_a_file_in_the_way_of_a_folder_stays(site):
    site.write({"shot/clash/a.raw": 10, "shot/fine.raw": 10})
    trees.write(site.destination, {"shot/clash": b"keep"})
    outcome = site.send("shot").expect(1)
    assert (outcome.files, set(outcome.kinds)) == ((1, 0, 1), {"conflict"})
    assert (site.destination / "shot/clash").read_bytes() == b"keep"


def test_setuid_and_setgid_do_not_arrive(site):
    site.write({"tool": 10})
    (site.source / "tool").chmod(0o6755)
    site.send("tool").expect(0)
    assert (site.destination / "tool").stat().st_mode & 0o7777 == 0o755


def test_hard_links_arrive_as_files(site):
    site.write({"shot/held.0001.raw": 9000})
    os.link(site.source / "shot/held.0001.raw", site.source / "shot/held.0002.raw")
    assert site.send("shot").expect(0).files == (2, 0, 0)
    site.assert_all_landed()


def test_an_absolute_link_inside_the_source_arrives_relative(site):
    site.write({"shot/v1/a.raw": 10, "shot/links/latest": str(site.source / "shot/v1/a.raw")})
    site.send("shot").expect(0)
    assert site.landed()["shot/links/latest"] == ("link", "../v1/a.raw")


@pytest.mark.parametrize("target", ["../elsewhere/b.raw", "{source}/elsewhere/b.raw"])
def test_a_link_that_leaves_the_source_fails_unless_it_is_followed(site, target):
    site.write({"shot/a.raw": 10, "elsewhere/b.raw": 20, "shot/out": target.format(source=site.source)})
    outcome = site.send("shot").expect(1)
    assert outcome.kinds == ["bad_link"] and "--follow-links" in outcome.report["errors"][0]["message"]
    assert set(site.landed()) == {"shot", "shot/a.raw"}

    site.send("shot", "--follow-links").expect(0)
    assert site.landed()["shot/out"] == site.sources()["elsewhere/b.raw"]


def test_a_link_that_the_user_names_is_followed(site):
    site.write({"v3/a.raw": 10, "latest": "v3"})
    site.send("latest").expect(0)
    assert site.landed()["latest/a.raw"] == site.sources()["v3/a.raw"]


def test_following_a_loop_of_links_ends(site):
    site.write({"shot/a.raw": 10, "elsewhere/b.raw": 10, "shot/out": "../elsewhere", "elsewhere/again": "../elsewhere",
                "elsewhere/top": ".."})
    outcome = site.send("shot", "--follow-links", timeout=20).expect(1)
    assert "bad_link" in outcome.kinds
    assert "shot/out/b.raw" in site.landed() and len(site.landed()) < 20


def test_a_changed_link_is_a_conflict(site):
    site.write({"shot/v1": 1, "shot/v2": 2, "shot/latest": "v2"})
    trees.write(site.destination, {"shot/latest": "v1"})
    assert site.send("shot").expect(1).kinds == ["conflict"]
    assert site.landed()["shot/latest"] == ("link", "v1")
    site.send("shot", "--overwrite").expect(0)
    site.assert_all_landed()


def test_a_name_reserved_for_work_in_progress_is_not_left_out_silently(site):
    reserved = f".fw-{'0' * 32}.part"
    site.write({"shot/a.raw": 10, f"shot/{reserved}": 10})
    report = site.send("shot").report
    assert any(problem["file"].endswith(reserved) for problem in report["errors"] + report["warnings"])
    assert set(site.landed()) == {"shot", "shot/a.raw"}


def test_excluding_every_source_is_refused(site):
    site.write({"a.tmp": 1, "b.mov": 1, "cache/x": 1, "f.0001.tmp": 1, "f.0002.tmp": 1, "empty": None})
    excludes = ("--exclude", "*.tmp", "--exclude", "cache/")
    for sources in (["a.tmp"], ["a.tmp", "cache"], ["f.%04d.tmp"], ["cache", "--follow"]):
        assert "--exclude leaves out every source" in site.send(*sources, *excludes).expect(4).stderr
    assert not site.destination.exists()
    assert site.send("a.tmp", "f.%04d.tmp", "b.mov", *excludes).expect(0).files == (1, 0, 0)
    for source in ("empty", "empty/."):
        site.send(source, *excludes).expect(0)
