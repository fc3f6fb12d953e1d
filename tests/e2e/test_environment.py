"""Hosts whose settings the libraries and the fabric take badly."""
import pytest

from tests.e2e import trees
from tests.e2e.harness import on_lanes
from tests.sim.preload import simulate


@pytest.mark.parametrize("shared", [False, True])
def test_a_ledger_in_a_shared_home_keeps_no_write_ahead_log(site, shared):
    site.receiver.call(trees.write, site.service.volume, {"a.raw": 5000})
    state = site.near / "state"
    state.mkdir()
    env = {"XDG_STATE_HOME": str(state)} | (simulate(disk={"under": state, "lacks": "local-disk"}) if shared else {})
    site.start_client("get", site.service.url("a.raw"), "here", "--transport", "tcp", env=env).wait().expect(0)
    # These two bytes of SQLite's header are 1 for a rollback journal, and 2 for the log.
    assert (state / "framewire/ledger.db").read_bytes()[18:20] == (b"\1\1" if shared else b"\2\2")


@pytest.mark.parametrize("setting", ["MaxProtocol = TLSv1.2", "Protocol = -TLSv1.3"])
def test_settings_that_forbid_tls_1_3_are_not_taken_for_a_wrong_key(site, setting):
    settings = site.near / "openssl.cnf"
    settings.write_text(f"openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n[c]\n{setting}\n")
    site.write({"a.raw": 1})
    assert "forbid TLS 1.3" in str(site.send("a.raw", env={"OPENSSL_CONF": str(settings)}).expect(1).report)


@on_lanes("sim")
def test_a_service_that_cannot_make_a_lane_still_answers_for_itself(bare_site):
    bare_site.serve(env=simulate({"memlock": 4096}))
    bare_site.write({"a.raw": 1})
    assert "the service turned the lane away; its log says why" in str(bare_site.send("a.raw").expect(3).report)
    assert "memlock" in bare_site.service.log()


@on_lanes("rxe")
def test_a_service_whose_roce_mtu_is_smaller_says_so(site):
    site.write({"a.raw": 50_000})
    site.receiver.run("ip", "link", "set", "eth0", "mtu", 1500)
    try:
        fallback = site.send("a.raw", transport="auto").expect(0).report
    finally:
        site.receiver.run("ip", "link", "set", "eth0", "mtu", 9000)
    assert fallback["transport"] == "tcp"
    assert "RoCE MTU is 4096 and that of rxe0:1 is 1024" in str(fallback)
    site.assert_all_landed()
