"""Bad input gets one clear line and the right exit status, and leaves nothing under a real name."""
import os

import pytest

from lab import ports
from tests.e2e.harness import SERVICE, on_lanes

pytestmark = pytest.mark.sanitize

# Root reads any file, until it gives up its capabilities.
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def assert_refused(site, arguments, status, *words):
    """Runs the command twice, for its line of text and for its report."""
    before = site.landed("")
    plain = site.start_client(*arguments, as_json=False).wait().expect(status)
    assert len(plain.stderr.splitlines()) == 1 and plain.stdout == "", plain
    assert [word for word in words if word not in plain.stderr] == [], plain.stderr
    assert len(site.start_client(*arguments).wait().expect(status).report["errors"]) == 1
    assert site.landed("") == before


@pytest.fixture
def shot(site):
    site.write({"shot/a.raw": 5000})
    return "shot"


def test_a_missing_source_stops_the_others_too(site, shot):
    assert_refused(site, ["send", shot, "sh0t", site.service.url()], 4, "sh0t")


def test_no_service(site, shot):
    port = ports.free_run("127.0.0.1", 1)
    assert_refused(site, ["send", shot, site.service.url(port=port)], 3, str(port), "framewired")


def test_an_unknown_volume(site, shot):
    assert_refused(site, ["send", shot, site.service.url(volume="nosuch")], 4, "nosuch")


@pytest.mark.parametrize("folder", ["..", "../escaped", "in/../../escaped"])
def test_dot_dot_in_the_destination(site, shot, folder):
    assert_refused(site, ["send", shot, site.service.url(folder)], 2, "..")
    assert sorted(os.listdir(site.far)) == ["state", "volume"]


@pytest.mark.parametrize("url", [
    "/some/folder", "http://127.0.0.1/show/in", "fw://", "fw://127.0.0.1:{port}", "fw://127.0.0.1:99999/show/in",
    "fw://127.0.0.1:port/show/in", "fw://[::1/show/in", "fw:///show/in",
])
def test_a_destination_that_is_no_address(site, shot, url):
    assert_refused(site, ["send", shot, url.format(port=site.service.port)], 2, "fw://")


@pytest.mark.parametrize("flags", [["--transport", "udp"], ["--lanes", "0"], ["--retry-for", "-1"], ["--no-such-flag"]])
def test_bad_options(site, shot, flags):
    assert_refused(site, ["send", shot, site.service.url(), *flags], 2, flags[0])


@pytest.mark.parametrize("content", [None, b"", b"not a key\n", bytes(range(256))])
def test_a_key_file_that_is_missing_or_holds_no_key(site, shot, content):
    key = site.near / "other.key"
    if content is not None:
        key.touch(0o600)
        key.write_bytes(content)
    assert_refused(site, ["send", shot, site.service.url(), "--key", key], 3, "other.key")


def test_clear_payload_without_the_consent_of_the_service(site, shot):
    assert_refused(site, ["send", shot, site.service.url(), "--no-encrypt"], 3, "unencrypted")


@pytest.mark.parametrize("entry, kind", [("file", "unreadable"), ("folder", "unreadable"), ("fifo", "unsupported")])
def test_one_bad_entry_fails_alone(site, shot, entry, kind):
    bad = site.source / shot / "bad"
    {"file": lambda: bad.write_bytes(b"frame"), "folder": bad.mkdir, "fifo": lambda: os.mkfifo(bad)}[entry]()
    bad.chmod(0o600 if entry == "fifo" else 0)
    outcome = site.send(shot, prefix=WITHOUT_PRIVILEGE, timeout=30).expect(1)
    bad.chmod(0o700)
    assert outcome.kinds == [kind] and outcome.report["errors"][0]["file"].endswith("bad")
    assert site.assert_nothing_wrong_landed() == {"shot/a.raw"}


def test_a_fifo_that_the_user_names_does_not_hang(site):
    os.mkfifo(site.source / "pipe")
    outcome = site.send("pipe", timeout=30)
    assert outcome.status in (1, 4) and "pipe" in str(outcome.report["errors"])
    assert site.landed() == {}


def test_init_keeps_an_existing_key(site):
    service = site.service
    before = {path: path.read_bytes() for path in (service.config, service.state / "client.key")}
    assert site.receiver.run(SERVICE, "init", service.state, "--volume", f"b={service.volume}", check=False).status > 0
    assert before == {path: path.read_bytes() for path in before}


def test_init_keeps_keys_out_of_volumes(bare_site):
    state = bare_site.far / "state"
    finished = bare_site.receiver.run(SERVICE, "init", state, "--volume", f"show={bare_site.far}", check=False)
    assert finished.status > 0 and "inside" in finished.stderr
    assert not (state / "client.key").exists()


def test_a_second_service_on_one_port_says_so(site):
    finished = site.receiver.run(SERVICE, "--config", site.service.config, check=False, timeout=30)
    assert finished.status > 0 and "in use" in finished.stderr


@on_lanes("rxe")  # For a host on which a test may mount.
def test_a_volume_that_is_not_mounted_is_refused(bare_site):
    site, volume = bare_site, bare_site.far / "volume"
    site.receiver.run("mount", "--mkdir", "-t", "tmpfs", "raid", volume)
    site.serve()
    site.write({"a.raw": 5000})
    site.send("a.raw").expect(0)
    site.receiver.run("umount", "--lazy", volume)

    while_running = site.send("a.raw")
    site.receiver.run("mount", "--bind", volume, volume)  # As systemd does for ReadWritePaths.
    bound_onto_itself = site.send("a.raw")
    site.receiver.run("umount", "--lazy", volume)
    site.service.stop()
    site.service.start()
    for outcome in (while_running, bound_onto_itself, site.send("a.raw")):
        assert "mounted" in outcome.expect(4).report["errors"][0]["message"]
    assert site.landed("") == {}
