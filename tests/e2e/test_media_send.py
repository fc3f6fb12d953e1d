"""send with patterns, ranges, lists and frame checks."""
import codecs

import pytest

from tests.e2e.pictures import dpx, faults, oiiotool, shot


def names(frames):
    return {f"a.{frame:04}.dpx" for frame in frames}


@pytest.mark.parametrize("arguments, frames", [
    (["shot/a.%04d.dpx"], range(1, 21)),
    (["shot/a.[0003-0005].dpx"], range(3, 6)),
    (["shot/a.####.dpx", "--frames", "1-9x4"], [1, 5, 9]),
    (["shot/a.5-6#.dpx", "--handles", "2"], range(3, 9)),
    (["shot/a.#.dpx", "--frames", "2,10-11", "--handles", "1"], [1, 2, 3, 9, 10, 11, 12]),
])
def test_a_pattern_sends_just_its_frames(site, arguments, frames):
    site.write(shot(range(1, 21)) | {"shot/a.0001_1.dpx": dpx(), "shot/b.0001.dpx": dpx()})
    outcome = site.send(*arguments, "--strict").expect(0)
    assert set(site.landed()) == names(frames) and outcome.report["frames_sent"] == len(frames)


def test_views_and_names_that_only_look_like_patterns(site):
    site.write(shot([1, 2], "s.left.{:04}.dpx") | shot([1, 2], "s.right.{:04}.dpx") | {"b.#.dpx": dpx(), "b.1.dpx": 9})
    site.send("s.%V.%04d.dpx", "b.#.dpx").expect(0)
    assert set(site.landed()) == set(site.sources()) - {"b.1.dpx"}


def test_a_range_on_a_folder_keeps_the_sidecars_and_excludes_apply(site):
    site.write(shot(range(1, 9)) | {"shot/a.wav": 9, "shot/a.tmp": 9, "shot/cache/x": 9, "shot/sub/cache": 9,
                                    "shot/sub/x": 9})
    site.send("--exclude", "*.tmp", "--exclude", "cache/", "shot", "--exclude", "shot/sub/x",
              "--frames", "2-3").expect(0)
    assert set(site.landed("in/shot")) == names([2, 3]) | {"a.wav", "sub", "sub/cache"}


@pytest.mark.parametrize("arguments, status, words", [
    (["shot/a.%04d.dpx", "--frames", "1-6"], 4, "missing 2 frames of the range given: 4, 6"),
    (["shot", "--frames", "1-2000000000"], 4, "4, 6-2000000000"),
    (["shot/a.%03d.dpx"], 4, "matches nothing; the folder has a.%04d.dpx"),
    (["two/s.#.dpx"], 4, "both s.%02d.dpx and s.%03d.dpx"),
    (["shot/a.0001.dpx", "--frames", "1"], 4, "no sequence"),
    (["shot", "--frames", "1-"], 2, "such as 1001-1100"),
    (["shot", "--handles", "8"], 2, "needs a range"),
    (["shot/a.1-3#.dpx", "--frames", "1"], 2, "not both"),
])
def test_refusals_write_nothing(site, arguments, status, words):
    site.write(shot([1, 2, 3, 5]) | {"two/s.004.dpx": 1, "two/s.08.dpx": 1})
    assert words in site.send(*arguments).expect(status).stderr
    assert site.landed("") == {}


def test_short_handles_are_a_warning(site):
    site.write(shot(range(1, 6)))
    outcome = site.send("shot/a.2-4#.dpx", "--handles", "2").expect(0)
    assert "the handles lack 2 frames (0, 6)" in outcome.stderr and set(site.landed()) == names(range(1, 6))


def test_sidecars_go_first_and_frames_in_playback_order(site):
    site.write(shot([-2, -1, 0, *range(1, 12)], "shot/a.{}.dpx") | {"shot/z.wav": 9})
    order = site.send("shot", "--dry-run").expect(0).report["would_send"]
    assert order == ["shot/z.wav"] + [f"shot/a.{frame}.dpx" for frame in range(-2, 12)]


@pytest.mark.parametrize("saved", [
    "shot/a.0001.dpx\nshot/a.[3-4].dpx\nshot/é é.wav".encode(),
    "shot/a.0001.dpx\0shot/a.[3-4].dpx\0shot/é é.wav\0".encode(),
    codecs.BOM_UTF8 + '# pulls\r\n.\\shot\\a.0001.dpx \r\n\r\nshot\\a.[3-4].dpx\r\n"shot\\é é.wav"\r\n'.encode(),
    "shot\\a.0001.dpx\r\nshot\\a.[3-4].dpx\r\nshot\\é é.wav\r\n".encode("utf-16"),
], ids=["plain", "nul", "notepad", "powershell"])
def test_file_lists(site, saved):
    site.write(shot(range(1, 6)) | {"shot/é é.wav": 9, "list.txt": saved})
    site.send("--files-from", "list.txt").expect(0)
    assert set(site.landed()) == names([1, 3, 4]) | {"é é.wav"}


def test_damage_warns_and_lands_and_a_second_run_warns_again(site):
    frames = shot([*range(1, 11), 15])
    for frame in (4, 5, 6):
        frames[f"shot/a.{frame:04}.dpx"] = frames[f"shot/a.{frame:04}.dpx"][:-8]
    site.write(frames | {"shot/a.0009.dpx": b""})
    first = site.send("shot").expect(0)
    site.assert_all_landed()
    assert [(warning["file"], warning["kind"]) for warning in first.report["warnings"]] == [
        ("shot/a.%04d.dpx", "gap"), ("shot/a.0009.dpx", "empty"), ("shot/a.%04d.dpx", "truncated")]
    assert "3 frames (4-6)" in first.report["warnings"][2]["message"]
    again = site.send("shot", "--strict").expect(1)
    assert again.files == (0, 11, 0) and again.report["warnings"] == first.report["warnings"]
    assert faults(site.send("shot", "--no-frame-checks"), "warnings") == {"shot/a.%04d.dpx": "gap"}


def test_large_frames_whose_proof_lies_past_the_first_extent(site):
    oiiotool(site.source, "--pattern noise:type=uniform 700x500 3 --compression none "
                          "-d half -o a.exr -d uint16 -o a.tif")
    site.write({f"cut{path.suffix}": path.read_bytes()[:-1] for path in site.source.iterdir()})
    assert faults(site.send(".").expect(0), "warnings") == {"cut.exr": "truncated", "cut.tif": "truncated"}
    site.assert_all_landed()


def test_the_report_tells_of_what_did_not_land(site):
    site.write(shot(range(1, 4)))
    outcome = site.send("shot", "--mhl", "--report", "../good.html").expect(0)
    page = (site.near / "good.html").read_text()
    assert "Every file was delivered" in page and " fps" in page and "Digest of all frames" in page
    assert outcome.report["manifests"][0]["c4"] in page and page.count("<img") == 3

    site.write({"shot/a.0002.dpx": dpx(seed=99)})
    site.send("shot", "--report", "../bad.html").expect(1)
    page = (site.near / "bad.html").read_text()
    assert "Not complete: 1 error" in page and '<rect class="bad"' in page
