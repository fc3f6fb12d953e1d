"""What `cmake --install` and `cpack` make. scripts/clean-root goes further, and installs the package."""
import os
import re
import shlex
import subprocess

import pytest

from package.help_text import read_command
from tests.e2e import harness, trees
from tests.e2e.harness import BUILD
from tests.e2e.pictures import framewire, shot

pytestmark = pytest.mark.unsanitized


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed") / "100% odd prefix"
    run("cmake", "--install", BUILD, "--prefix", folder.name, cwd=folder.parent)
    return folder


def test_the_installed_client_finds_its_helper_even_through_a_link(prefix, tmp_path):
    trees.write(tmp_path, shot(range(1, 4)) | {"linked": str(prefix / "bin/framewire")})
    found = framewire(tmp_path, "inspect", "--deep", "shot", program=tmp_path / "linked").expect(0)
    assert found.report["sequences"][0]["width"] == 16


def test_the_installed_programs_send_a_sequence(prefix, bare_site, monkeypatch):
    monkeypatch.setattr(harness, "CLIENT", prefix / "bin/framewire")
    monkeypatch.setattr(harness, "SERVICE", prefix / "bin/framewired")
    bare_site.serve()
    bare_site.write(shot(range(1, 4)))
    assert bare_site.send("shot", "--strict").expect(0).files == (3, 0, 0)
    bare_site.assert_all_landed()


@pytest.mark.parametrize("program", ["framewire", "framewired", "framewire-image"])
def test_the_programs_are_hardened(prefix, program):
    described = run("readelf", "--wide", "--segments", "--dynamic", prefix / "bin" / program).stdout
    assert "GNU_RELRO" in described and "BIND_NOW" in described


def test_the_unit_names_the_installed_service(prefix):
    unit = prefix / "lib/systemd/system/framewired.service"
    programs = [shlex.split(line)[0] for line in re.findall(r"^Exec\w+=(.*framewired.*)", unit.read_text(), re.M)]
    assert programs == [str(prefix / "bin/framewired").replace("%", "%%")] * 2
    run("systemd-analyze", "verify", unit)


def test_systemd_deletes_nothing_that_has_landed(prefix):
    unit = (prefix / "lib/systemd/system/framewired.service").read_text()
    assert not re.findall(r"^(PrivateTmp|RemoveIPC|DynamicUser|TemporaryFileSystem)=", unit, re.M)


def manual_page(prefix, program):
    [page] = prefix.glob(f"share/man/*/{program}.?.gz")
    shown = run("man", "--warnings", "-l", page, env=os.environ | {"MANWIDTH": "500", "LC_ALL": "C"})
    assert not shown.stderr
    return shown.stdout


def test_every_program_has_a_manual_page(prefix):
    for program in os.listdir(prefix / "bin"):
        assert f"{program} - " in manual_page(prefix, program)


@pytest.mark.parametrize("program", ["framewire", "framewired"])
def test_the_page_and_completions_have_every_option(prefix, program):
    page = manual_page(prefix, program)
    functions = prefix / f"share/zsh/site-functions/_{program}"
    run("zsh", "-n", functions)
    commands = list(read_command(prefix / "bin" / program, [program]).walk())
    assert len(commands) > 4
    for command in commands:
        printed = run(prefix / "bin" / program, *command.words[1:], "--help").stdout
        flags = set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", printed, re.M))
        assert flags and complete(prefix, " ".join(command.words) + " --") == flags
        assert command.usage in page
        assert all(flag in page and f"*{flag}" in functions.read_text() for flag in flags)


def complete(prefix, line):
    words = line.split(" ")
    script = ('source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); "_$1" "$1" "${@: -1}" "${@: -2:1}"; '
              'echo "${COMPREPLY[@]}"')
    completions = prefix / "share/bash-completion/completions" / words[0]
    return set(run("bash", "-c", script, completions, *words).stdout.split())


def test_bash_completes_commands_and_choices(prefix):
    assert complete(prefix, "framewire ve") == {"verify"}
    assert complete(prefix, "framewire send verify --transport ") == {"auto", "rdma", "tcp"}
    assert complete(prefix, "framewired --config x key ") == {"add", "list", "remove"}
    assert complete(prefix, "framewire send --key ") == set()


def test_the_package_holds_everything_and_names_its_dependencies(tmp_path):
    run("cpack", "-G", "DEB", "-B", tmp_path, cwd=BUILD)
    [package] = tmp_path.glob("framewire_*.deb")
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    assert os.listdir(tmp_path / "root") == ["usr"]
    assert trees.describe(tmp_path / "root/usr").keys() >= {
        "bin/framewire", "bin/framewired", "bin/framewire-image", "bin/framewire-sbatch",
        "lib/sysusers.d/framewire.conf", "share/framewire/grafana/framewire.json", "share/man/man1/framewire.1.gz",
        "share/man/man8/framewired.8.gz", "share/bash-completion/completions/framewire",
        "share/zsh/vendor-completions/_framewire", "share/doc/framewire/copyright"}
    unit = tmp_path / "root/usr/lib/systemd/system/framewired.service"
    assert 'ExecStart="/usr/bin/framewired" ' in unit.read_text()
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert all(name in depends for name in ("librdmacm1", "ibverbs-providers", "liburing2", "libopenimageio"))
