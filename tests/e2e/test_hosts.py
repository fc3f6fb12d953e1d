"""Hosts that differ from the ideal: no RDMA device, little lockable memory, IPv6, another byte order."""
import re
import socket

import pytest

from lab.host import REPOSITORY, Host
from tests.e2e.harness import LAB_LANES, on_lanes
from tests.e2e.trees import KIB, MIB, frames

NOBODY = 65534
DEFAULT_MEMLOCK = 8 * MIB


def unprivileged(host, memlock, *own):
    """A prefix that runs a program as nobody, who is first given these files."""
    host.run("chown", "--recursive", NOBODY, *own)
    return ["prlimit", f"--memlock={memlock}:{memlock}",
            "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def send_unprivileged(site, client=DEFAULT_MEMLOCK, service=DEFAULT_MEMLOCK, **options):
    """Each end runs with that memlock limit."""
    site.service.stop()
    site.service.prefix = unprivileged(site.receiver, service, site.far)
    site.service.start()
    return site.send("shot", prefix=unprivileged(site.sender, client, site.near), **options)


@on_lanes(*LAB_LANES)
def test_rings_shrink_to_fit_the_default_memlock_limit(site):
    site.write(frames(3, 3 * MIB))
    send_unprivileged(site).expect(0)
    site.assert_all_landed()


@on_lanes("rxe", long=["siw"])
@pytest.mark.parametrize("end", ["client", "service"])
def test_a_memlock_limit_that_is_too_low_is_told_how_much_will_do(site, end):
    site.write(frames(1, 3 * MIB))
    message = send_unprivileged(site, **{end: 64 * KIB}).expect(3).report["errors"][0]["message"]
    assert "ulimit -l" in message and site.landed() == {}

    fallback = send_unprivileged(site, **{end: 64 * KIB}, to="by-tcp", transport="auto").expect(0)
    assert fallback.report["transport"] == "tcp" and "memlock" in str(fallback.report)

    needed = int(re.search(r"needs (\d+) KiB", message)[1]) * KIB
    send_unprivileged(site, **{end: needed}).expect(0)
    site.assert_all_landed()


@on_lanes("rxe")
@pytest.mark.parametrize("end", ["sender", "receiver"])
def test_without_a_device_auto_says_why_it_took_tcp_and_rdma_fails(bare_site, end):
    site = bare_site
    getattr(site, end).use_device(None)
    site.serve()
    site.write({"a.raw": 5000})

    assert "RDMA" in site.send("a.raw", transport="rdma").expect(3).report["errors"][0]["message"]
    assert site.landed() == {}

    fallback = site.send("a.raw", transport="auto", as_json=False).expect(0)
    assert re.search("TCP.*RDMA|RDMA.*TCP", fallback.stderr + fallback.stdout), fallback
    site.assert_all_landed()


def test_an_ipv6_address(bare_site):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback address")
    bare_site.serve(address="::1")
    bare_site.write({"a.raw": 5000})
    bare_site.send("a.raw").expect(0)
    bare_site.assert_all_landed()


@pytest.mark.unsanitized
def test_the_lane_structures_have_the_same_bytes_on_32_bit_big_endian_powerpc(tmp_path):
    here, program = Host(), tmp_path / "wire_golden"
    here.run("powerpc-linux-gnu-g++", "-std=c++20", "-O1", "-static", "-Wall", "-Wextra", "-Werror", f"-I{REPOSITORY}",
             REPOSITORY / "tests/transport/wire_golden.cpp", "-o", program)
    assert program.read_bytes()[:6] == b"\x7fELF\x01\x02"  # 32-bit, big-endian.
    here.run("qemu-ppc", program)
