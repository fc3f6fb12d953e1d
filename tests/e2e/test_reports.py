"""What people and programs are told: progress, the summary, JSON and metrics."""
import errno
import os
import pty
import re
import signal
import subprocess
import termios

import pytest

from tests.e2e import trees
from tests.e2e.harness import CLIENT, SERVICE, wait_until
from tests.e2e.trees import KIB, MIB, frames
from tests.sim.preload import serve_on_disk


@pytest.fixture
def slow_site(bare_site):
    """The service's disk stalls midway, so that a job can be seen while it runs."""
    serve_on_disk(bare_site, fault="stall", on="write", at=6, stall_ms=1000)
    bare_site.write(frames(96, MIB))
    return bare_site


def read_until_closed(terminal):
    screen = b""
    try:
        while chunk := os.read(terminal, 4096):
            screen += chunk
    except OSError as error:
        assert error.errno == errno.EIO
    return screen.decode()


@pytest.mark.parametrize("columns", [120, 40])
def test_a_terminal_gets_a_progress_bar_that_fits(slow_site, columns):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    command = ["timeout", "60", CLIENT, "send", "shot", slow_site.service.url(), "--key", slow_site.key,
               "--transport", "tcp", "--lanes", "1"]
    with subprocess.Popen(command, cwd=slow_site.source, env=os.environ | {"TERM": "xterm"},
                          stdin=subprocess.DEVNULL, stdout=theirs, stderr=theirs) as client:
        os.close(theirs)
        screen = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", read_until_closed(ours))
    os.close(ours)
    assert client.returncode == 0, screen
    redrawn = [line for line in re.findall(r"([^\r\n]*)\r(?!\n)", screen) if line]
    assert len(redrawn) >= 2 and max(map(len, redrawn)) <= columns, screen
    if columns == 120:
        assert any("96" in line and "B/s" in line and "left" in line for line in redrawn), screen


def test_a_pipe_gets_plain_lines_and_a_summary(slow_site):
    outcome = slow_site.send("shot", as_json=False).expect(0)
    text = outcome.stdout + outcome.stderr
    assert "\r" not in text and "\x1b" not in text
    assert "96 files" in text and "B/s" in text


def test_quiet_prints_only_errors(site):
    site.write({"a.raw": 10})
    outcome = site.send("a.raw", "--quiet", as_json=False).expect(0)
    assert outcome.stdout + outcome.stderr == ""
    site.write({"a.raw": 11})
    assert "a.raw" in site.send("a.raw", "--quiet", as_json=False).expect(1).stderr


@pytest.mark.sanitize
def test_a_name_cannot_break_json_a_terminal_or_the_log(site):
    name = b"\xff\\x41\x1b[2J\nforged"
    site.write({b"shot/" + name: b"new"})
    trees.write(site.service.volume / os.fsdecode(name), {b"shot/" + name: b"old"})
    outcome = site.send("shot", to=os.fsdecode(name)).expect(1)
    assert outcome.report["errors"][0]["file"].endswith("\\xff\\\\x41\x1b[2J\nforged")

    plain = site.send("shot", to=os.fsdecode(name), as_json=False).expect(1)
    assert "forged" in plain.stderr
    for text in (plain.stdout + plain.stderr, site.service.log(), site.service.metrics_page()):
        assert "\x1b" not in text and "\nforged" not in text


@pytest.mark.sanitize
def test_metrics_count_what_landed(site):
    service = site.service
    site.write(frames(5, 100 * KIB + 1))
    site.send("shot").expect(0)
    assert service.metric("framewire_errors_total") == 0
    site.write({"shot/plate.0001001.raw": 7})
    site.send("shot").expect(1)

    wait_until(lambda: service.metric("framewire_active_jobs") == 0)
    assert service.metric("framewire_received_bytes_total") == 5 * (100 * KIB + 1)
    assert service.metric("framewire_files_total", outcome="landed") == 5
    assert service.metric("framewire_files_total", outcome="skipped") == 4
    assert service.metric("framewire_files_total", outcome="failed") == 1
    assert service.metric("framewire_errors_total", kind="conflict") == 1


def test_an_interrupted_job_says_so_and_the_same_command_finishes_it(slow_site):
    site = slow_site
    job = site.start_send("shot")
    site.service.process.wait_for_output("stall on write")
    assert site.service.metric("framewire_active_jobs") == 1
    job.process.signal(signal.SIGINT)
    assert job.wait().expect(130).kinds == ["interrupted"]
    site.assert_nothing_wrong_landed()

    wait_until(lambda: site.service.metric("framewire_active_jobs") == 0)
    site.send("shot").expect(0)
    site.assert_all_landed()


@pytest.mark.parametrize("program", [CLIENT, SERVICE], ids=lambda program: program.name)
def test_help_and_bad_usage(lane, program):
    assert program.name in lane.sender.run(program, "--help").stdout
    assert lane.sender.run(program, "--no-such-flag", check=False).status == 2
