"""The service as its operator meets it: settings, keys, signals, the log, on_complete, ls and jobs."""
import json
import os
import shutil
import signal
import stat
import sys

import pytest

from lab import ports
from lab.host import REPOSITORY
from tests.e2e.harness import SERVICE, wait_until
from tests.e2e.service_kit import (LONG_SHOT, SLOWLY, add_key, ask, configure, events, framewired, reload,
                                   start_moving)
from tests.e2e.trees import KIB, MIB, frames

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user or give away files")


def test_a_wrong_setting_is_refused_with_its_line(site):
    good = site.service.config.read_text()
    assert framewired(site, "--check-config").status == 0
    last = good.count("\n") + 1
    for before, after, cure in [
        ("max_job = 3", "", "max_jobs"),
        ("max_jobs = 0", "", "from 1 to"),
        ('memory = "4 gigs"', "", "200M"),
        ("memory = 4096", "", "16M"),
        ('limit_rate = "10Gb"', "", "bits"),
        ("limit_rate = 200M", "", "Error while parsing"),
        ("traffic_class = 256", "", "255"),
        ("", "max_jobs = 3", "above the first"),
        ("", "file_mode = 664", "octal"),
        ("", 'group = "no such group"', "no such group"),
        ("", 'on_complete = "notify --now"', "no shell"),
        ("", 'on_complete = ["notify"]', "starts with /"),
        ("", '[volumes."a b"]', "cannot name"),
    ]:
        site.service.config.write_text(f"{before}\n{good}" if before else good + after)
        refused = framewired(site, "--check-config")
        assert refused.status == 2 and cure in refused.stderr, refused.stderr
        assert f"framewired.toml:{1 if before else last}: " in refused.stderr


def test_a_failed_reload_changes_nothing(site):
    site.write({"a.raw": KIB})
    configure(site, "nonsense = 1")
    assert "framewired.toml:1" in site.service.log() and site.service.metric("framewire_config_ok") == 0
    site.send("a.raw").expect(0)


def test_the_shipped_settings_and_unit_are_valid(site):
    shutil.copy(REPOSITORY / "deploy/framewired.toml", site.service.config)
    checked = framewired(site, "--check-config")
    assert checked.status == 0 and "2 volumes" in checked.stdout
    # The program is not installed here.
    unit = site.far / "framewired.service"
    unit.write_text((REPOSITORY / "deploy" / unit.name).read_text().replace("=framewired ", f"={SERVICE} "))
    assert unit.name not in site.receiver.run("systemd-analyze", "verify", unit).stderr


@needs_root
def test_it_runs_unprivileged_and_gives_the_volumes_group_and_modes(site):
    service = site.service
    service.stop()
    for path in (service.volume, service.state, *service.state.iterdir()):
        os.chown(path, NOBODY, NOBODY)
    program = shutil.copy(SERVICE, site.far)  # The checkout may be in a private folder.
    service.process = site.receiver.spawn("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--groups=4242",
                                          program, "--config", service.config)
    service.process.wait_for_output("listening on")
    configure(site, volume='group = 4242\nfile_mode = "0660"\nfolder_mode = "2770"')
    key = add_key(site, "dit", "--write", "show")  # As root, which must leave the keys readable.
    site.write({"shot/sub/a.raw": 3 * MIB, "shot/small.raw": KIB})
    assert site.send("shot", *key).expect(0).report["warnings"] == []
    found = {path.name: path.stat() for path in (site.destination, *site.destination.rglob("*"))}
    assert {(each.st_uid, each.st_gid) for each in found.values()} == {(NOBODY, 4242)}
    assert {name: stat.S_IMODE(each.st_mode) for name, each in found.items()} == {
        "in": 0o2770, "shot": 0o2770, "sub": 0o2770, "a.raw": 0o660, "small.raw": 0o660}


def test_keys_are_added_listed_and_removed(site):
    _, file = add_key(site, "dit", "--write", "show")
    assert stat.S_IMODE(file.stat().st_mode) == stat.S_IMODE((site.service.state / "keys.toml").stat().st_mode) == 0o600
    before = framewired(site, "key", "list").stdout
    assert [line.split() for line in before.splitlines()[1:]] == [["client", "show", "show"], ["dit", "-", "show"]]
    for status, *wrong in [(4, "add", "dit", "--read", "show"), (2, "add", "x", "--read", "shwo"), (2, "add", "x"),
                           (2, "add", "../x", "--read", "show"), (4, "remove", "x")]:
        assert framewired(site, "key", *wrong).status == status
    assert framewired(site, "key", "list").stdout == before
    assert framewired(site, "key", "remove", "dit").status == 0
    assert "dit" not in framewired(site, "key", "list").stdout and not file.exists()


def test_a_key_has_only_its_own_rights_and_volumes(site):
    (site.far / "secret").mkdir()
    configure(site, volume=f'[volumes.secret]\npath = "{site.far}/secret"')
    reader, box = add_key(site, "reader", "--read", "show"), add_key(site, "box", "--write", "show")
    other = add_key(site, "other", "--read", "secret", "--write", "secret")
    site.write({"a.raw": KIB})
    assert site.send("a.raw", *reader).expect(3).kinds == ["not_admitted"] and site.landed() == {}
    site.send("a.raw", *other, to=site.service.url("x", "secret")).expect(0)
    site.send("a.raw").expect(0)
    site.send("a.raw", *box, to="box").expect(0)

    assert ask(site, "ls", "", *reader).report["volumes"] == [{"name": "show", "read": True, "write": False}]
    assert ask(site, "ls", "show", *box).expect(3).kinds == ["not_admitted"]
    for command in ("ls", "jobs"):
        hidden, absent = (ask(site, command, name, *reader).expect(4).stderr for name in ("secret", "absent"))
        assert hidden.replace("secret", "absent") == absent
    site.send("a.raw", to=site.service.url("y", "secret")).expect(4)
    seen = [{job["key"] for job in ask(site, "jobs", "", *key).report["jobs"]} for key in (reader, box, other)]
    assert seen == [{"client", "box"}, {"box"}, {"other"}]


@pytest.mark.sanitize
@pytest.mark.parametrize("loses", ["key", "right"])
def test_a_reload_ends_the_jobs_that_are_no_longer_allowed(site, loses):
    site.write(LONG_SHOT)
    key = add_key(site, "dit", "--write", "show")
    doomed = start_moving(site, "long", *SLOWLY, *key, to="doomed")
    spared = start_moving(site, "long", *SLOWLY, to="spared")
    if loses == "key":
        framewired(site, "key", "remove", "dit")
    else:
        keys = site.service.state / "keys.toml"
        keys.write_text(keys.read_text().replace('read = []\nwrite = ["show"]', 'read = ["show"]'))
    reload(site)
    assert doomed.wait(10).expect(3).kinds == ["not_admitted"]
    wait_until(lambda: site.service.metric("framewire_active_jobs") == 1)
    assert not spared.process.poll()


@pytest.mark.sanitize
def test_sigterm_finishes_running_jobs_and_the_queue_outlives_a_restart(site):
    site.write(frames(12, MIB))
    configure(site, "max_jobs = 1")
    running = start_moving(site, "shot", *SLOWLY, "--retry-for", 0)
    queued = site.start_send("shot", to="later")
    queued.process.wait_for_output("queued behind 1 job")
    service = site.service
    assert ports.http_get(service.metrics_port, "/healthz") == "ok\n"
    service.process.signal(signal.SIGTERM)
    service.process.wait_for_output("stopping")
    with pytest.raises(AssertionError, match="503"):
        ports.http_get(service.metrics_port, "/healthz")
    running.wait().expect(0)
    assert service.process.wait(10).status == 0 and site.landed("later") == {}
    service.start()
    queued.wait().expect(0)
    site.assert_all_landed()
    site.assert_all_landed("later")


@pytest.mark.parametrize("setting, signals", [("drain_seconds = 1", 1), ("", 2)])
def test_a_drain_ends_at_its_limit_or_at_a_second_signal(site, setting, signals):
    site.write(LONG_SHOT)
    configure(site, setting)
    job = start_moving(site, "long", *SLOWLY, "--retry-for", 0)
    for _ in range(signals):
        site.service.process.signal(signal.SIGTERM)
        site.service.process.wait_for_output("stopping")
    assert site.service.process.wait(10).status == 0
    assert "the service is stopping" in job.wait().expect(3).stderr
    site.assert_nothing_wrong_landed()


def test_each_job_has_one_audit_line_that_a_client_cannot_forge(site):
    site.write({"a.dpx": 5 * KIB})
    folder = 'x" outcome=failed\ntime=0 msg=audit'
    site.send("a.dpx", to=folder).expect(0)
    wait_until(lambda: events(site, "audit"))
    site.send("a.dpx", to=site.service.url(volume="absent")).expect(4)
    done, refused = wait_until(lambda: len(found := events(site, "audit")) > 1 and found)
    assert done.items() >= {"outcome": "complete", "key": "client", "peer": "127.0.0.1", "volume": "show",
                            "landed": "1", "bytes": str(5 * KIB)}.items()
    assert done["folder"].startswith('x" outcome=failed') and refused["outcome"] == "refused"
    assert "absent" not in site.service.metrics_page()


@pytest.mark.sanitize
def test_on_complete_runs_for_whole_jobs_alone(site):
    heard = site.far / "$(heard); *"
    configure(site, volume=f"on_complete = {json.dumps([shutil.which('tee'), '-a', str(heard)])}")
    site.write({"shot/a.1.dpx": KIB, "shot/a.2.dpx": KIB, "shot/notes.txt": KIB})
    site.send("shot", "--dry-run").expect(0)
    (site.service.volume / "clash/shot").mkdir(parents=True)
    (site.service.volume / "clash/shot/notes.txt").write_text("other")
    site.send("shot", to="clash").expect(1)
    site.send("shot").expect(0)
    wait_until(lambda: site.service.metric("framewire_on_complete_total", outcome="succeeded"))
    summary, = map(json.loads, heard.read_text().splitlines())
    assert summary.items() >= {"state": "complete", "path": str(site.destination), "frames": 2, "bytes": 3 * KIB,
                               "files": {"landed": 3, "skipped": 0, "failed": 0}}.items()


@pytest.mark.parametrize("code, said", [("exit('no licence')", "exit status 1: no licence"),
                                        ("import time; time.sleep(60)", "on_complete_seconds")])
def test_a_failing_on_complete_is_logged_and_does_not_fail_the_job(site, code, said):
    configure(site, volume=f"on_complete = {json.dumps([sys.executable, '-c', code])}\non_complete_seconds = 1")
    site.write({"a.raw": KIB})
    site.send("a.raw").expect(0)
    assert said in wait_until(lambda: events(site, "on_complete failed"))[0]["error"]


@pytest.mark.sanitize
def test_ls_folds_sequences_and_stays_inside_the_volume(site):
    shot = site.service.volume / "shot"
    (shot / "sub").mkdir(parents=True)
    for frame in {*range(1001, 2201)} - {1005, 1006}:
        (shot / f"a.{frame}.exr").write_bytes(b"xx")
    (shot / "\x1b[2Jnotes").write_text("abc")
    (shot / f".fw-{'0' * 32}.part").touch()
    (shot / "out").symlink_to(site.service.state)
    listed = ask(site, "ls", "show/shot").expect(0).report
    sequence, = listed["sequences"]
    assert sequence.items() >= {"pattern": "a.%04d.exr", "first": 1001, "last": 2200, "count": 1198,
                                "missing": [[1005, 1006]], "bytes": 2396}.items()
    assert [[each["name"] for each in listed[kind]] for kind in ("files", "folders", "links")] == [
        ["\x1b[2Jnotes"], ["sub"], ["out"]]
    text = ask(site, "ls", "show/shot", as_json=False).stdout
    assert "a.%04d.exr  1001-2200 (1198 frames, missing 1005-1006)" in text and "\x1b" not in text
    assert ask(site, "ls", "show/shot/a.%04d.exr").report == listed | {"files": [], "folders": [], "links": []}
    for pattern in ("a.%04d.exr  1003-1008", "a.[1003-1008].exr"):
        text = ask(site, "ls", f"show/shot/{pattern}", as_json=False).stdout
        assert "1003-1008 (4 frames, missing 1005-1006)" in text
    assert "the folder has a.%04d.exr" in ask(site, "ls", "show/shot/b.####.exr").expect(4).stderr
    assert ask(site, "ls", "show/shot/a.1001.exr").expect(0).report["files"][0]["bytes"] == 2
    assert "keys.toml" not in ask(site, "ls", "show/shot/out").stdout
    for path in ("shot/out/keys.toml", "absent", "absent/too"):
        ask(site, "ls", f"show/{path}").expect(4)


def test_jobs_are_remembered_across_a_kill_and_a_reconnection(site):
    def states(*flags):
        return [(job["folder"], job["state"]) for job in ask(site, "jobs", "", *flags).report["jobs"]]

    site.write(frames(10, MIB) | LONG_SHOT)
    site.send("shot", to="first").expect(0)
    lost = start_moving(site, "long", *SLOWLY, "--retry-for", 0, to="lost")
    resumed = start_moving(site, "shot", *SLOWLY, to="resumed")
    site.service.kill()
    lost.wait().expect(3)
    site.service.start()
    resumed.wait().expect(0)
    wait_until(lambda: states() == [("resumed", "complete"), ("lost", "interrupted"), ("first", "complete")])
    assert states("--last", 1) == [("resumed", "complete")]
    assert ask(site, "jobs", "show/resumed").report["jobs"][0]["sessions"] == 2
    assert site.service.metric("framewire_reconnections_total") == 1
    assert "to show/first" in ask(site, "jobs", as_json=False).stdout


def test_the_history_is_bounded_and_survives_damage(site):
    site.service.stop()
    (site.service.state / "jobs.db").write_bytes(b"not a database" * 100)
    site.service.start()
    configure(site, "job_history = 10")
    site.write({"a.raw": 1})
    for number in range(12):
        site.send("a.raw", to=str(number)).expect(0)
    assert [job["folder"] for job in ask(site, "jobs").report["jobs"]] == [str(number) for number in range(11, 1, -1)]
