"""send --mhl and verify."""
import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from tests.e2e import trees
from tests.e2e.harness import wait_until
from tests.e2e.pictures import faults, framewire, shot
from tests.e2e.service_kit import events
from tests.e2e.trees import MIB

CARD = shot(range(1, 4), "card/clip/<b>&.{:04}.dpx") | {
    "card/big.mov": 9 * MIB + 5, "card/empty": b"", "card/none": None, "card/.DS_Store": 7, "card/a\tb\\é.txt": 3}


def manifests(folder):
    return [ElementTree.parse(path) for path in sorted((folder / "ascmhl").glob("*.mhl"))]


def records(manifest):
    """Each path, with its hashes as {algorithm: (text, action)}."""
    return {record[0].text: {one.tag.split("}")[1]: (one.text, one.get("action")) for one in record[1:]}
            for record in manifest.iterfind("{*}hashes/{*}hash")}


def root_hashes(manifest):
    return [part[0].text for part in manifest.find("{*}processinfo/{*}roothash")]


def digest(algorithm, path):
    if algorithm in ("md5", "sha1"):
        return hashlib.new(algorithm, path.read_bytes()).hexdigest()
    if algorithm == "c4":
        number = int.from_bytes(hashlib.sha512(path.read_bytes()).digest())
        digits = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
        return "c4" + "".join(digits[number // 58**place % 58] for place in reversed(range(88)))
    flag = {"xxh64": "-H1", "xxh128": "-H2", "xxh3": "-H3"}[algorithm]
    printed = subprocess.run(["xxhsum", "--tag", flag], input=path.read_bytes(), capture_output=True, check=True)
    return printed.stdout.split()[-1].decode()


def legacy(files, separator="/"):
    body = "".join(f"<hash><file>{name.replace('/', separator)}</file><size>{len(data)}</size>"
                   f"<md5>{hashlib.md5(data).hexdigest().upper()}</md5></hash>\r\n" for name, data in files.items())
    return f'<hashlist version="1.1">\r\n{body}</hashlist>\r\n'


@pytest.mark.parametrize("algorithm", ["xxh64", "xxh128", "xxh3", "md5", "sha1", "c4"])
def test_the_manifest_holds_the_true_hashes(site, algorithm):
    site.write(CARD | {"card/link": "big.mov"})
    site.send("card", "--mhl", *["--hash", algorithm] * (algorithm != "xxh64")).expect(0)
    card = site.destination / "card"
    [manifest] = manifests(card)
    listed = [name[5:] for name in CARD if name not in ("card/none", "card/.DS_Store")] + ["link"]
    assert records(manifest) == {name: {algorithm: (digest(algorithm, card / name), "original")} for name in listed}
    assert framewire(card, "verify", ".").expect(0).report["verified"] == len(listed)


def test_verify_names_what_is_altered_missing_and_new(site):
    site.write(CARD)
    site.send("card", "--mhl").expect(0)
    card = site.destination / "card"
    with open(card / "big.mov", "r+b") as file:
        file.seek(8 * MIB)
        file.write(b"flipped")
    (card / "empty").rename(card / "clip/moved")
    (card / "none").rmdir()
    report = framewire(site.destination, "verify", "card").expect(1).report
    assert (report["altered"], report["missing"], report["new"]) == (["big.mov"], ["empty", "none"], ["clip/moved"])

    [manifest] = (card / "ascmhl").glob("*.mhl")
    manifest.write_bytes(manifest.read_bytes() + b"\n")
    assert faults(framewire(card, "verify", ".").expect(1), "errors") == {".": "bad_manifest"}
    framewire(card, "verify", "clip").expect(4)


def test_a_resumed_job_gives_the_manifest_of_an_unbroken_one(site):
    site.write(CARD | {"card/long.mov": 20 * MIB})
    with open(site.source / "card/sparse.mov", "wb") as file:
        file.seek(3 * MIB)
        file.write(b"middle")
        file.truncate(6 * MIB)
    site.send("card", "--mhl", to="whole").expect(0)

    site.send("card", "--exclude", "*2.dpx", "--exclude", "long.mov").expect(0)
    # What a broken job leaves: the start of the file, and an extent further on.
    data = (site.source / "card/long.mov").read_bytes()
    name = subprocess.run(["xxhsum", "-H2"], input=b"long.mov", capture_output=True, check=True).stdout.split()[0]
    with open(site.destination / f"card/.fw-{name.decode()}.part", "wb") as part:
        part.write(data[:6 * MIB])
        part.seek(12 * MIB)
        part.write(data[12 * MIB:13 * MIB])
        part.truncate(len(data))
    outcome = site.send("card", "--mhl").expect(0)
    assert outcome.files[0] == 2 and outcome.report["bytes_sent"] < 14 * MIB

    [resumed], [whole] = manifests(site.destination / "card"), manifests(site.service.volume / "whole/card")
    assert records(resumed) == records(whole) and root_hashes(resumed) == root_hashes(whole)
    framewire(site.destination, "verify", "card").expect(0)


def test_each_send_extends_the_history_at_the_destination(site):
    site.write(shot(range(1, 5)))
    site.send("shot/a.1-2#.dpx", "--mhl").expect(0)
    site.send("shot/a.3-4#.dpx", "--mhl").expect(0)
    site.send("shot/a.2#.dpx", "--mhl", "--hash", "md5").expect(0)
    site.send("shot/.", "--mhl", to="whole").expect(0)
    _, second, third = manifests(site.destination)
    assert root_hashes(second) == root_hashes(manifests(site.service.volume / "whole")[0])
    assert {name: action for name, (_, action) in records(third)["a.0002.dpx"].items()} == {
        "md5": "verified", "xxh64": "verified"}
    assert framewire(site.destination, "verify", ".").expect(0).report["manifests"] == 3

    site.write({"shot/a.0001.dpx": 2560})
    assert site.send("shot/a.0001.dpx", "--mhl", "--overwrite").expect(1).kinds == ["mismatch"]
    assert records(manifests(site.destination)[3])["a.0001.dpx"]["xxh64"][1] == "failed"


@pytest.fixture
def sealed(site):
    """A source with a history of its own."""
    site.write(CARD)
    site.send("card", "--mhl", to="first").expect(0)
    shutil.copytree(site.service.volume / "first/card/ascmhl", site.source / "card/ascmhl")
    return site


def test_a_source_that_differs_from_its_history_does_not_land(sealed):
    with open(sealed.source / "card/big.mov", "r+b") as file:
        file.write(b"rot")
    (sealed.source / "card/empty").unlink()
    outcome = sealed.send("card", "--mhl", "--hash", "sha1").expect(1)
    assert faults(outcome, "errors") == {"card/big.mov": "mismatch", "card/empty": "mismatch"}
    assert outcome.files[2] == 1 and "card/big.mov" not in sealed.landed()
    assert len(manifests(sealed.destination / "card")) == 1
    framewire(sealed.destination, "verify", "card").expect(1)


def test_a_new_algorithm_stands_beside_that_of_the_source(sealed):
    sealed.send("card", "--mhl", "--hash", "sha1").expect(0)
    assert set(records(manifests(sealed.destination / "card")[1])["clip/<b>&.0001.dpx"]) == {"sha1", "xxh64"}


@pytest.mark.parametrize("source", ["card/clip", "card/clip/."])
def test_a_history_above_the_source_tells_what_the_folder_lacks(sealed, source):
    (sealed.source / "card/empty").unlink()
    sealed.send(source, "--mhl").expect(0)
    (sealed.source / "card/clip/<b>&.0003.dpx").unlink()
    assert faults(sealed.send(source, "--mhl", to="other").expect(1), "errors") == {
        f"{source}/<b>&.0003.dpx": "mismatch"}
    sealed.send("card/clip/<b>&.0001.dpx", "--mhl", to="one").expect(0)


@pytest.mark.parametrize("later, listed", [("sub/later.mhl", "x"), ("a.mhl", "sub/x"), ("z.mhl", "sub/x"),
                                           ("z.mhl", "sub\\x")])
@pytest.mark.parametrize("algorithm", ["md5", "sha1"])
def test_a_file_must_match_every_manifest_that_lists_it(site, later, listed, algorithm):
    def listing(data):
        return (f"<hashlist><hash><file>{listed}</file><{algorithm}>{hashlib.new(algorithm, data).hexdigest()}"
                f"</{algorithm}></hash></hashlist>").encode()

    site.write({"sub/x": b"rot!", "camera.mhl": legacy({"sub/x": b"good"}).encode(), later: listing(b"rot!")})
    assert framewire(site.source, "verify", ".").expect(1).report["altered"] == ["sub/x"]
    assert faults(site.send(".", "--mhl").expect(1), "errors") == {"./sub/x": "mismatch"}
    site.write({"sub/x": b"good", later: listing(b"good")})
    site.send(".", "--mhl", to="agreed").expect(0)


@pytest.mark.parametrize("algorithm", ["xxh64", "md5"])
def test_a_history_above_the_destination_is_checked_too(site, algorithm):
    site.write({"R/s1/a": b"good", "R/s1/b": b"same"})
    site.send("R", "--mhl").expect(0)
    site.write({"R/s1/a": b"rot!"})
    again = ("R/s1", "--mhl", "--overwrite", "--hash", algorithm)
    outcome = site.send(*again, to="in/R").expect(1)
    assert faults(outcome, "errors") == {"s1/a": "mismatch"}
    assert not re.search("[0-9a-f]{16}", outcome.report["errors"][0]["message"])
    [nested] = manifests(site.destination / "R/s1")
    assert {name: hashes[algorithm][1] for name, hashes in records(nested).items()} == {"a": "failed", "b": "original"}
    assert wait_until(lambda: events(site, "audit")[1:])[0]["outcome"] == "failed"

    site.write({"R/s1/a": b"good"})
    site.send(*again, to="in/R").expect(0)
    framewire(site.destination, "verify", "R").expect(0)


@pytest.mark.parametrize("there", [b"mine and a secret", b"nine"])
def test_a_seal_tells_nothing_of_a_file_that_the_sender_does_not_have(site, there):
    site.write({"card/a": b"mine"})
    site.send("card", "--mhl", "--hash", "md5").expect(0)
    card = site.destination / "card"
    (card / "a").unlink()
    lock = os.open(card / "ascmhl", os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        job = site.start_send("card", "--mhl")
        wait_until((card / "a").exists)
        (card / "a").write_bytes(there)
    finally:
        os.close(lock)
    [error] = job.wait().expect(1).report["errors"]
    assert "not the file that was sent" in error["message"] and not re.search("[0-9a-f]{16}", error["message"])
    assert len(manifests(card)) == 1


@pytest.mark.parametrize("fault", ["entry", "scan"])
def test_a_job_that_lacks_a_file_is_sealed_only_by_its_rerun(site, fault):
    site.write({"card/a": 3})
    if fault == "entry":
        site.write({"card/b": 3})
        trees.write(site.destination, {"card/b": b"other"})
    else:
        os.mkfifo(site.source / "card/b")
    assert faults(site.send("card", "--mhl").expect(1), "warnings") == {"": "not_sealed"}
    framewire(site.destination, "verify", "card").expect(4)
    ((site.destination if fault == "entry" else site.source) / "card/b").unlink()
    site.send("card", "--mhl").expect(0)
    framewire(site.destination, "verify", "card").expect(0)


def test_a_get_is_held_to_a_history_above_its_folder(site):
    trees.write(site.service.volume, {"R/s1/a": b"good", "later/s1/a": b"rot!"})
    site.start_client("get", site.service.url("R"), "here", "--mhl").wait().expect(0)
    (site.source / "here/R/s1/a").unlink()
    for source, status in (("later/s1/a", 1), ("R/s1/a", 0)):
        outcome = site.start_client("get", site.service.url(source), "here/R/s1", "--mhl", "--overwrite").wait()
        assert faults(outcome.expect(status), "errors") == ({"a": "mismatch"} if status else {})
    for target in ("here/R", "here/R/ascmhl"):
        assert framewire(site.source, "verify", target).expect(0).report["verified"] == 1


def test_a_get_that_lacks_a_file_is_not_sealed(site):
    trees.write(site.destination, {"card/a": 3, "card/b": 3})
    site.write({"here/card/b": b"other"})
    outcome = site.start_client("get", site.service.url("in/card"), "here", "--mhl").wait().expect(1)
    assert outcome.kinds == ["conflict"] and faults(outcome, "warnings") == {"": "not_sealed"}
    framewire(site.source, "verify", "here/card").expect(4)


@pytest.mark.parametrize("words", ["too large to read", "too much to hold"])
def test_the_service_reads_no_history_past_its_limits(site, words):
    site.write({"card/a": 3})
    site.send("card", "--mhl").expect(0)
    [manifest] = (site.destination / "card/ascmhl").glob("*.mhl")
    if words == "too large to read":
        os.truncate(manifest, 3 << 30)
    else:
        manifest.write_text("<hashlist><processinfo><ignore>" + f"<pattern>{'a/' * 250_000}</pattern>" * 40)
    assert words in site.send("card", "--mhl").expect(1).stderr
    assert words in site.start_client("get", site.service.url("in/card"), "here", "--mhl").wait().expect(4).stderr


def test_a_history_above_the_source_is_checked_too(sealed):
    sealed.write({"card/clip/<b>&.0002.dpx": 2560})
    assert sealed.send("card/clip/<b>&.#.dpx", "--mhl").expect(1).files == (2, 0, 1)


def test_a_sealed_source_can_be_sent_twice_but_not_with_a_damaged_history(sealed):
    for _ in range(2):
        sealed.send("card", "--mhl").expect(0)
    assert framewire(sealed.destination, "verify", "card").expect(0).report["manifests"] == 3
    for part in sorted((sealed.source / "card/ascmhl").iterdir()):
        part.rename(sealed.near / "aside")
        assert "history" in sealed.send("card", "--mhl", to="other").expect(4).stderr
        (sealed.near / "aside").rename(part)


def test_a_history_is_never_written_through_a_link(site):
    site.write(shot([1]))
    trees.write(site.far, {"outside": None, "volume/in/shot/ascmhl": str(site.far / "outside")})
    assert site.send("shot", "--mhl").expect(1).kinds == ["conflict"]
    assert os.listdir(site.far / "outside") == []


@pytest.mark.parametrize("name", [b"\xff.mov", rb"..\x", rb"C:\x", rb".\x", rb"\\x"])
def test_a_name_that_a_manifest_cannot_hold_is_refused(site, name):
    site.write({b"card/" + name: 3})
    assert "rename or exclude" in site.send("card", "--mhl").expect(4).stderr
    assert site.landed("") == {}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_legacy_manifest_saved_on_windows(site, encoding):
    files = {"clip/é.mov": b"one", "b.mov": b"two"}
    site.write(files | {"card.mhl": legacy(files, "\\").encode(encoding)})
    assert framewire(site.source, "verify", "card.mhl").expect(0).report["verified"] == 2
    site.write({"clip/é.mov": b"won"})
    assert framewire(site.source, "verify", ".").expect(1).report["altered"] == ["clip/é.mov"]
    assert faults(site.send(".", "--mhl").expect(1), "errors") == {"./clip/é.mov": "mismatch"}


@pytest.mark.unsanitized
@pytest.mark.parametrize("text, words", [
    (legacy({"../secret": b""}), "leaves"),
    (legacy({"a/../../secret": b""}, "\\"), "leaves"),
    (legacy({"/secret": b""}), "leaves"),
    (legacy({"C:/secret": b""}, "\\"), "leaves"),
    ("<hashlist>" + "<a>" * 10**7, "nested"),
    ("<hashlist><!--" + "a" * 10**7, "no end"),
    ('<!DOCTYPE a [<!ENTITY b "bb">]><hashlist>&b;</hashlist>', "entities"),
    ("<hashlist><hash><file>a</file><md5>xyz</md5></hash></hashlist>", "not a hash"),
    (legacy({"a": b""})[:-8], "line 3"),
], ids=range(9))
def test_hostile_manifests_are_answered_under_a_memory_cap(tmp_path, text, words):
    (tmp_path / "a.mhl").write_text(text)
    outcome = framewire(tmp_path, "verify", ".", prefix=["prlimit", f"--data={128 << 20}", "--cpu=5"]).expect(1)
    assert outcome.kinds == ["bad_manifest"] and words in outcome.stderr


def test_public_histories_verify_or_fail_where_they_were_made_to(samples):
    folders = [*samples.glob("ascmhl/legacy_v1/mhl_*"), *samples.glob("ascmhl/scenarios/*/*/*/")]
    failures = {str(folder.relative_to(samples)): faults(outcome, "errors") for folder in folders
                if (outcome := framewire(folder, "verify", ".")).status != 0}
    assert len(folders) == 11
    assert failures == {"ascmhl/scenarios/scenario_04/file_server/A002R2EC": {"Sidecar.txt": "altered"}}


def test_nested_histories_get_the_reference_hashes_and_fit_the_schemas(site, samples):
    reference = samples / "ascmhl/scenarios/scenario_05/file_server/Reels"
    site.send(reference, "--mhl").expect(0)
    site.write(CARD)
    site.send("card", "--mhl", "--hash", "c4").expect(0)
    for folder in ("", "A002R2EC", "A003R2EC"):
        *_, theirs, ours = manifests(site.destination / "Reels" / folder)
        assert root_hashes(ours) == root_hashes(theirs)
        assert {hashes["xxh64"][1] for hashes in records(ours).values()} == {"verified"}
    assert framewire(site.destination, "verify", ".").expect(0).report["manifests"] == 9
    subprocess.run(["xmllint", "--noout", "--nonet", "--schema", samples / "ascmhl/xsd/ASCMHLDirectory__combined.xsd",
                    *site.destination.glob("**/ascmhl/*")], check=True)

    shutil.rmtree(site.destination / "Reels/A003R2EC")
    assert "bad_manifest" in framewire(site.destination, "verify", "Reels").expect(1).kinds
