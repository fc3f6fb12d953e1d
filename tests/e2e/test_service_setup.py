"""Setting a service up as root, for a user and a sandbox that can do less."""
import os

import pytest

from tests.e2e import trees
from tests.e2e.harness import SERVICE, wait_until
from tests.e2e.service_kit import framewired, reload

NOBODY = 65534
AS_NOBODY = ("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups")
pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user or give away files")


def with_mounts(site, script, *arguments):
    """A prefix that runs a program after `script`, with mounts of its own."""
    if site.receiver.run("unshare", "--mount", "true", check=False).status != 0:
        pytest.skip("no mount namespace can be made here")
    return "unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', *arguments


def serve_as_nobody(site):
    (site.far / "state").mkdir(0o700)
    os.chown(site.far / "state", NOBODY, NOBODY)
    return site.serve(prefix=AS_NOBODY)


def test_what_root_writes_belongs_to_the_owner_of_the_state_folder(bare_site):
    state = serve_as_nobody(bare_site).state
    os.chown(state / "keys.toml", 0, NOBODY)
    assert framewired(bare_site, "key", "add", "dit", "--read", "show").status == 0
    assert framewired(bare_site, "key", "remove", "client").status == 0
    assert (state / "dit.key").exists()
    assert {(path.stat().st_uid, path.stat().st_gid) for path in state.iterdir()} == {(NOBODY, NOBODY)}


def test_nothing_is_given_away_through_a_link(bare_site):
    state, keys, absent = serve_as_nobody(bare_site).state, bare_site.far / "keys.toml", bare_site.far / "absent"
    (state / "keys.toml").rename(keys)
    os.chown(keys, 0, 0)
    trees.write(state, {"keys.toml": str(keys), "linked.key": str(absent)})
    assert framewired(bare_site, "key", "add", "linked", "--read", "show").status == 4
    assert framewired(bare_site, "key", "add", "dit", "--read", "show").status == 0
    assert keys.stat().st_uid == 0 and not absent.exists()


def test_init_advises_the_unit_only_for_its_folder(bare_site):
    private = with_mounts(bare_site, "mount -t tmpfs none /var/lib", "sh")
    for folder, advice in [("/var/lib/framewire/", "systemctl enable --now framewired"),
                           ("/var/lib/other", "framewired --config /var/lib/other/framewired.toml")]:
        done = bare_site.receiver.run(*private, SERVICE, "init", folder, "--volume", f"show={bare_site.far}")
        assert advice in done.stdout


@pytest.mark.parametrize("cure", ["the service's user, nobody", "ReadWritePaths="])
def test_a_volume_that_cannot_be_written_names_its_cure(bare_site, cure):
    site, volume = bare_site, bare_site.far / "volume"
    trees.write(volume, {"shut": None, "day/open": None})
    if cure == "ReadWritePaths=":
        service = site.serve(prefix=with_mounts(
            site, 'mount --bind "$0/day/open" "$0/day/open"; mount --rbind "$0" "$0"; mount -o remount,bind,ro "$0"',
            volume))
    else:
        os.chown(volume / "day/open", NOBODY, NOBODY)
        service = serve_as_nobody(site)

    def check():
        return site.receiver.run(*service.prefix, SERVICE, "--check-config", service.config).stderr

    assert cure in check()
    wait_until(lambda: service.log().count(cure) == 1)
    reload(site)
    wait_until(lambda: service.log().count(cure) == 2)

    site.write({"open/a": 1})
    for folder in ("in", "shut", "day/new"):
        assert cure in site.send("open", to=folder).expect(4).stderr
    for folder in ("day", "day/open/new"):
        assert site.send("open", to=folder).expect(0).files == (1, 0, 0)

    assert framewired(site, "key", "add", "reader", "--read", "show").status == 0
    assert framewired(site, "key", "remove", "client").status == 0
    assert check() == ""
