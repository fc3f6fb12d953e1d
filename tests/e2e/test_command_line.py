"""What is typed means what the operator meant, or is refused with the cure."""
import subprocess

import pytest

from tests.e2e import trees
from tests.e2e.harness import CLIENT, SERVICE
from tests.e2e.pictures import framewire, shot


def test_names_that_look_like_lists_are_names(site):
    names = ["[final]", "[a,b]", "[]", "{}", "%%", "get"]
    site.write({f"{name}/right": 10 for name in names} | {"final/wrong": 10, "a/wrong": 10, "b/wrong": 10})
    site.send(*names).expect(0)
    assert set(site.landed()) == {*names, *(f"{name}/right" for name in names)}
    site.start_client("get", site.service.url("in/[final]"), "[new]").wait().expect(0)
    assert (site.source / "[new]/[final]/right").exists()
    assert framewire(site.source, "inspect", "[final]").report["files"] == ["[final]/right"]


def test_a_padded_count_is_decimal(tmp_path):
    trees.write(tmp_path, shot(range(1, 30)))
    [sequence] = framewire(tmp_path, "inspect", "shot", "--frames", "015", "--handles", "010").report["sequences"]
    assert (sequence["first"], sequence["last"]) == (5, 25)


@pytest.mark.parametrize("flags", [["--files-from"], ["--report"], ["--key"], ["--follow", "--until"]])
def test_an_unset_variable_is_not_an_option_left_out(site, flags):
    site.write({"a": 10})
    assert f"{flags[-1]}: the file's name is empty" in site.send("a", *flags, "").expect(2).stderr
    assert site.landed() == {}


def test_an_empty_value_does_not_swallow_a_source(site):
    site.write({"A001/a": 10, "A002/a": 10})
    assert "nothing after the '='" in site.send("--exclude=", "A001", "A002").expect(2).stderr
    assert site.landed() == {}


def test_a_result_that_cannot_be_written_is_a_failure(tmp_path):
    with open("/dev/full", "w") as full:
        done = subprocess.run([CLIENT, "inspect", tmp_path, "--json"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "No space left" in done.stderr


def test_send_and_get_point_to_each_other(site):
    site.write({"shot/a": 10, "take:1": 10})
    url = site.service.url()
    for arguments, cure in [(("send", url, "out"), "framewire get"), (("send", "nas:shot", "out"), "framewire get"),
                            (("send", url, url), "on that host"), (("get", "shot", url), "framewire send"),
                            (("send", "shot", url, "take"), "comes last"),
                            (("send", "shot", url, "--also", "nas/show"), "write fw://")]:
        assert cure in site.start_client(*arguments).wait().expect(2).stderr
    assert site.landed() == {}
    assert site.send("take:1").expect(0).files == (1, 0, 0)


def test_a_part_is_not_called_everything(site):
    site.write(shot(range(1, 4)))
    for flags in (["--frames", "1-2"], ["--exclude", "*3.dpx"]):
        assert "All that was selected is on" in site.send("shot", *flags, as_json=False).expect(0).stdout
    assert "Everything is on" in site.send("shot", as_json=False).expect(0).stdout


def test_verify_of_a_frame_asks_for_its_folder(tmp_path):
    trees.write(tmp_path, shot([1]))
    assert "name the folder" in framewire(tmp_path, "verify", "shot/a.0001.dpx").expect(4).stderr


def test_every_key_command_shows_and_takes_the_settings(site):
    for command in ([], ["add"], ["list"], ["remove"]):
        assert "--config" in site.receiver.run(SERVICE, "key", *command, "--help").stdout
    for place in range(3):
        words = ["key", "list"]
        words[place:place] = ["--config", site.service.config]
        assert "client" in site.receiver.run(SERVICE, *words).stdout
