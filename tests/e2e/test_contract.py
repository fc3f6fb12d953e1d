"""What holds on every lane: whatever is sent arrives whole, and the report says what happened."""
import os

import pytest

from tests.e2e.harness import RDMA_LANES, every_lane, on_lanes
from tests.e2e.trees import KIB, MIB, SLOT, frames

pytestmark = pytest.mark.sanitize

SIZES = [0, 1, 4095, 4096, 4097, 8191, 8192, 8193, SLOT - 1, SLOT, SLOT + 1, 2 * SLOT + 4097]
NAMES = [
    b"reel 1 final (2).dpx", b" leading and trailing ", b"two\nlines", b"n" * 255, b"latin-1 \xe9\xff",
    "caf\u00e9".encode(), "cafe\u0301".encode(), b"\x1b[2Jescape",
    b"-rf", b"back\\slash", b"100%s{}%n", b"$(true);'\"*?", b".dotfile",
]


@every_lane
def test_every_awkward_size_lands_whole(site):
    site.write({f"shot/{size}.raw": size for size in SIZES})
    outcome = site.send("shot").expect(0)
    site.assert_all_landed()
    assert outcome.files == (len(SIZES), 0, 0)
    report = outcome.report
    assert (report["transport"], report["encrypted"]) == (site.lane.transport, True)
    assert (report["bytes_sent"], report["errors"]) == (sum(SIZES), [])
    assert report["seconds"] > 0


@every_lane
def test_names_are_bytes(site):
    site.write({b"shot/files/" + name: 100 for name in NAMES} | {b"shot/folders/%s/x" % name: 1 for name in NAMES})
    assert site.send("shot").expect(0).files == (2 * len(NAMES), 0, 0)
    site.assert_all_landed()


@every_lane
def test_a_tree_keeps_its_links_modes_and_empty_folders(site):
    site.write({
        "shot/empty": None, "shot/a/b/c/d/deep.raw": 5000, "shot/locked/frame.raw": 9000, "shot/run.sh": 20,
        "shot/latest": "a/b", "shot/a/up": "../run.sh", "shot/dangling": "not-rendered-yet",
    })
    for name, mode in {"run.sh": 0o751, "locked/frame.raw": 0o400, "locked": 0o555, "empty": 0o700}.items():
        site.sender.call(os.chmod, site.source / "shot" / name, mode)
    assert site.send("shot").expect(0).files == (3, 0, 0)
    site.assert_all_landed()


@every_lane
def test_small_and_large_files_share_lanes(site):
    site.write(frames(200, 3 * KIB, "shot/proxy") | frames(2, 3 * MIB + 17, "shot/plate"))
    assert site.send("shot", "--lanes", 3, "--read-back").expect(0).files == (202, 0, 0)
    site.assert_all_landed()


@every_lane
def test_only_what_differs_is_a_conflict_and_only_overwrite_replaces_it(site):
    site.write(frames(3, 70 * KIB))
    site.send("shot").expect(0)
    before = site.landed()

    again = site.send("shot").expect(0)
    assert (again.files, again.report["bytes_sent"]) == ((0, 3, 0), 0)

    # The same size and the same mtime, as after a new render by a tool that restores times.
    site.write({"shot/plate.0001002.raw": bytes(70 * KIB)})
    refused = site.send("shot").expect(1)
    assert (refused.files, refused.kinds) == ((0, 2, 1), ["conflict"])
    assert refused.report["errors"][0]["file"].endswith("plate.0001002.raw")
    assert "--overwrite" in refused.report["errors"][0]["message"]
    assert site.landed() == before

    assert site.send("shot", "--overwrite").expect(0).files == (1, 2, 0)
    site.assert_all_landed()


@every_lane
def test_clear_payload_with_the_consent_of_the_service(bare_site):
    site = bare_site
    site.serve("--allow-unencrypted")
    site.write({f"shot/{size}.raw": size for size in (0, 1, 4097, 2 * SLOT + 1)})
    assert site.send("shot", "--no-encrypt").expect(0).report["encrypted"] is False
    site.assert_all_landed()


@every_lane
def test_several_jobs_at_once(site):
    site.write(frames(4, SLOT + 5) | frames(20, 2 * KIB, "shot/proxy"))
    jobs = {folder: site.start_send("shot", to=folder) for folder in ("one", "two", "three")}
    for folder, job in jobs.items():
        assert job.wait().expect(0).files == (24, 0, 0)
        site.assert_all_landed(folder)


@on_lanes(*RDMA_LANES)
def test_auto_takes_rdma_where_it_connects(site):
    site.write({"frame.raw": 5000})
    assert site.send("frame.raw", transport="auto").expect(0).report["transport"] == "rdma"
    site.assert_all_landed()
