"""[USER@]HOST:PATH, against a real sshd on loopback that has keys of its own and a home in the scratch folder."""
import getpass
import os
import shlex
import signal
from pathlib import Path

import pytest

from lab import ports
from tests.e2e import trees
from tests.e2e.harness import SERVICE, on_lanes, wait_until
from tests.e2e.trees import KIB, MIB, frames

AWKWARD = "it's \"day 1\" $HOME `touch ran` $(touch ran);* \\é"
LOGIN = f"{getpass.getuser()}@127.0.0.1"
SHOT = frames(3, 70 * KIB) | {"shot/movie.mov": 2 * MIB + 1, "shot/link": "movie.mov", "shot/none": None}


class Far:
    def __init__(self, site):
        self.site, self.home, keys, host = site, site.far / "home", site.far / "keys", site.receiver
        port = ports.free_run("127.0.0.1", 1)
        trees.write(site.far, {"home": None, "keys": None})
        for name in ("host", "user"):
            host.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keys / name)
        (keys / "known").write_text(f"[127.0.0.1]:{port} {(keys / 'host.pub').read_text()}")
        variables = {"HOME": self.home, "PATH": f"{SERVICE.parent}:/usr/bin:/bin"} | site.lane.service_env
        # Like many a login script, this one prints.
        (keys / "login").write_text(
            f'echo "$SSH_ORIGINAL_COMMAND" >>{keys}/commands; echo $$ >{keys}/pid; echo Welcome; cd {self.home}\n'
            f'exec env {shlex.join(f"{name}={value}" for name, value in variables.items())} '
            'sh -c "exec $SSH_ORIGINAL_COMMAND"\n')
        (keys / "config").write_text("\n".join([
            f"ListenAddress 127.0.0.1:{port}", f"HostKey {keys}/host", f"AuthorizedKeysFile {keys}/user.pub",
            "AuthenticationMethods publickey", "StrictModes no", "PidFile none", f"ForceCommand sh {keys}/login",
            "UsePAM yes" * (os.geteuid() == 0), ""]))
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.keys = keys
        self.ssh = (f"ssh -F none -p {port} -i '{keys}/user' -o UserKnownHostsFile={keys}/known -o BatchMode=yes "
                    "-o IdentitiesOnly=yes -o IdentityAgent=none -o KexAlgorithms=curve25519-sha256")
        self.sshd = host.spawn("/usr/sbin/sshd", "-D", "-e", "-f", keys / "config")

    def start(self, *arguments):
        return self.site.start_client(*arguments, "-e", self.ssh, "--transport", self.site.lane.transport)

    def run(self, *arguments):
        return self.start(*arguments).wait()

    def pid(self):
        return int((self.keys / "pid").read_text())

    def await_exit(self):
        wait_until(lambda: not Path(f"/proc/{self.pid()}/fd/0").exists(), 15)


@pytest.fixture
def far(bare_site):
    far = Far(bare_site)
    with far.sshd:
        far.sshd.wait_for_output("listening on")
        yield far


@on_lanes("tcp", "sim")
def test_there_and_back_with_a_path_that_no_shell_could_take(far):
    site = far.site
    site.write(SHOT)
    sent = far.run("send", "shot", f"{LOGIN}:{AWKWARD}/new").expect(0)
    assert (sent.files, sent.report["transport"], sent.report["encrypted"]) == ((4, 0, 0), site.lane.transport, True)
    sources = site.sources()
    assert trees.describe(far.home / AWKWARD / "new") == sources
    far.await_exit()
    far.run("get", f"{LOGIN}:{far.home}/{AWKWARD}/new/shot", "back").expect(0)
    assert trees.describe(site.source / "back") == sources
    far.await_exit()
    assert (far.keys / "commands").read_text() == "framewired one-job\n" * 2
    assert sorted(os.listdir(far.home)) == [".local", AWKWARD]


def test_home_patterns_and_local_names_with_colons(far):
    far.site.write({"take:1/a.0001.raw": 5, "take:1/a.0002.raw": 6})
    far.run("send", "take:1", "127.0.0.1:~/").expect(0)
    far.run("get", "127.0.0.1:~/take:1/a.%04d.raw", "./x:y", "--frames", "2").expect(0)
    assert os.listdir(far.site.source / "x:y") == ["a.0002.raw"]


def test_it_logs_in_again_if_the_far_end_dies(far):
    far.site.write(frames(24, MIB))
    job = far.start("send", "shot", f"{LOGIN}:in", "--limit-rate", "20M")
    wait_until(lambda: list(far.home.glob("in/shot/plate.*")))
    os.kill(far.pid(), signal.SIGKILL)
    assert job.wait().expect(0).report["reconnections"] > 0
    assert trees.describe(far.home / "in") == far.site.sources()


def test_the_key_is_on_no_command_line_and_the_far_end_dies_with_the_client(far):
    far.site.write(frames(24, MIB))
    job = far.start("send", "shot", f"{LOGIN}:in", "--limit-rate", "2M")
    wait_until((far.home / "in/shot").exists)
    for part in ("cmdline", "environ"):
        assert b"fwkey1" not in Path(f"/proc/{far.pid()}/{part}").read_bytes()
    job.process.kill()
    far.await_exit()


def test_each_failure_names_its_cure(far):
    far.site.write({"a": 1})
    (far.home / "file").touch()
    for target, flags, status, words in [
            (f"{LOGIN}:in", ["--remote-program", "/absent/framewired"], 3, "install Framewire there"),
            ("no-such-user@127.0.0.1:in", [], 3, "could not log in"),
            (f"{LOGIN}:file", [], 4, "is not a folder"),
            ("127.0.0.1:7424/show/in", [], 2, "fw://127.0.0.1:7424/show/in"),
            ("me@-oProxyCommand=x:in", [], 2, "no host"),
            ("fw:/host/show", [], 2, "fw://")]:
        assert words in far.run("send", "a", target, *flags).expect(status).stderr


def test_a_port_that_cannot_be_reached(far):
    if far.site.receiver.run("unshare", "-rn", "true", check=False).status != 0:
        pytest.skip("no network namespace can be made here to hide the port in")
    far.site.write({"a": 1})
    port = ports.free_run("127.0.0.1", 2)
    hidden = ["--remote-program", "unshare -rn env -u SSH_CONNECTION framewired"]
    blocked = far.run("send", "a", f"{LOGIN}:", "--data-port", port, *hidden).expect(3)
    assert f"port {port} cannot be reached" in blocked.stderr
    far.run("send", "a", f"{LOGIN}:", "--data-port", port).expect(0)


def test_a_history_above_the_destination_is_checked_too(far):
    far.site.write({"R/s1/a": b"good", "later/a": b"rot!"})
    far.run("send", "R", f"{LOGIN}:in", "--mhl").expect(0)
    again = (f"{LOGIN}:in/R/s1", "--mhl", "--overwrite")
    assert far.run("send", "later/a", *again).expect(1).kinds == ["mismatch"]
    far.run("send", "R/s1/a", *again).expect(0)
