"""Environments that load the simulated device and disk into a program. docs/reliability.md lists the settings."""
import os
import random

from tests.e2e.harness import BUILD

ALWAYS = 1 << 60  # For `times`.


def simulate(verbs=None, disk=None):
    """Each argument is a dict of settings, in which an underscore stands for a hyphen. The device is always there."""
    def text(settings):
        return ",".join(f"{name.replace('_', '-')}={value}" for name, value in (settings or {}).items())

    libraries = ["libsim_verbs.so"] + ["libsim_disk.so"] * (disk is not None)
    return {
        "LD_PRELOAD": " ".join(str(BUILD / "tests" / library) for library in libraries),
        "FRAMEWIRE_SIM_VERBS": text(verbs),
        "FRAMEWIRE_SIM_DISK": text(disk),
        # AddressSanitizer would otherwise insist on being loaded first.
        "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0",
    }


def serve_on_disk(site, *init_flags, **settings):
    """Start the service with a simulated disk under its volume."""
    return site.serve(*init_flags, env=simulate(disk={"under": site.far / "volume", **settings}))


def source_on_disk(site, **settings):
    """The environment of a client with a simulated disk under its sources."""
    return simulate(disk={"under": site.source, **settings})


def new_seed():
    """pytest shows what is printed here with any failure."""
    seed = int(os.environ.get("FRAMEWIRE_SEED") or random.SystemRandom().randrange(1 << 32))
    print(f"to run this again, set FRAMEWIRE_SEED={seed}")
    return seed
