"""Fixtures. docs/testing.md lists the environment variables that point them elsewhere."""
import os
from pathlib import Path

import pytest

from lab.host import Host, SshHost
from lab.pair import Lab

pytest.register_assert_rewrite("tests.e2e.harness")
from tests.e2e.harness import LAB_LANES, Lane, Site  # noqa: E402
from tests.sim.preload import simulate  # noqa: E402

SCRATCH = Path(os.environ.get("FRAMEWIRE_SCRATCH", "/var/tmp"))


@pytest.fixture(scope="session")
def lab():
    """Booted once. A test that shapes or cuts anything asks for `rough_lab`, which puts it right again."""
    with Lab() as booted:
        yield booted


@pytest.fixture(scope="session")
def real_hosts():
    """The sender and the receiver for a real RDMA device."""
    def host(variable, address):
        return SshHost(os.environ[variable], address, SCRATCH) if variable in os.environ else Host(address, SCRATCH)

    address = os.environ["FRAMEWIRE_RDMA_ADDRESS"]
    return host("FRAMEWIRE_SENDER", "the sender"), host("FRAMEWIRE_RECEIVER", address)


@pytest.fixture
def lane(request):
    name = getattr(request, "param", "tcp")
    if name in LAB_LANES:
        lab = request.getfixturevalue("lab")
        lab.use_device(name)
        return Lane(name, "rdma", lab.a, lab.b)
    if name == "device":
        return Lane(name, "rdma", *request.getfixturevalue("real_hosts"))
    here = Host(disk=SCRATCH)
    if name == "sim":
        return Lane(name, "rdma", here, here, simulate(), simulate())
    assert name == "tcp"
    return Lane(name, "tcp", here, here)


@pytest.fixture
def bare_site(lane):
    """A Site whose service the test starts itself, with `serve`."""
    site = Site(lane)
    yield site
    site.close()


@pytest.fixture
def site(bare_site):
    """A Site with a service running on default settings."""
    bare_site.serve()
    return bare_site


@pytest.fixture
def rough_lab(lab, bare_site):
    """The lab, restored before the site is cleared away."""
    yield lab
    for host in lab.hosts:
        if not host.powered:
            host.boot()
        host.set_link(up=True)
    lab.shape("")


@pytest.fixture
def samples():
    if "FRAMEWIRE_SAMPLES" not in os.environ:
        pytest.skip("FRAMEWIRE_SAMPLES does not name a folder of public sample files")
    return Path(os.environ["FRAMEWIRE_SAMPLES"]).resolve()
