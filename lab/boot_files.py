"""Make the kernel and the initial RAM disk that lab hosts boot, from Debian's packages.

The packages are unpacked, not installed, so this machine's own boot set-up is never touched.
"""
import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

INIT = Path(__file__).with_name("init")
MODULES = (
    "virtio_pci virtio_net virtio_blk virtio_console 9pnet_virtio 9p crc32c_generic crc32_generic "
    "libcrc32c ext4 sch_netem rdma_ucm rdma_rxe"
).split()
SIW_SOURCE = "drivers/infiniband/sw/siw"


def tool(*command: str | Path, cwd: Path | None = None) -> str:
    """Run a program of this machine. Some live in sbin, which is not on every user's PATH."""
    environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin", "LC_ALL": "C"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def boot_files() -> Path:
    """The cached folder that holds `vmlinuz` and `initrd`. A change to the recipe makes a new one."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "framewire")
    cache.mkdir(parents=True, exist_ok=True)
    recipe = hashlib.sha256(INIT.read_bytes() + " ".join(MODULES).encode()).hexdigest()[:12]
    folder = cache / f"boot-{recipe}"
    with open(cache / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print(f"lab: preparing Debian's kernel in {folder}, once", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=cache) as work:
                _assemble(Path(work)).rename(folder)
    return folder


def _assemble(work: Path) -> Path:
    root, result = work / "root", work / "result"
    result.mkdir()
    release = _unpack_kernel(root)
    shutil.copy(root / f"boot/vmlinuz-{release}", result / "vmlinuz")
    _pack_initrd([*_stock_modules(root, release), _build_siw(root, release)], result / "initrd")
    return result


def _series(release: str) -> str:
    return ".".join(release.split(".")[:2])


def _unpack_kernel(root: Path) -> str:
    found = re.search(r"Depends: linux-image-(\S+)", tool("apt-cache", "depends", "linux-image-amd64"))
    if not found:
        raise RuntimeError("apt does not know linux-image-amd64: run apt-get update, on Debian for x86-64")
    release = found[1]
    tool(
        "apt-get", "download",
        f"linux-image-{release}",
        f"linux-headers-{release}",
        f"linux-headers-{release.removesuffix('-amd64')}-common",
        f"linux-kbuild-{_series(release)}",
        f"linux-source-{_series(release)}",
        cwd=root.parent,
    )
    for package in root.parent.glob("*.deb"):
        tool("dpkg-deb", "--extract", package, root)
    return release


def _stock_modules(root: Path, release: str) -> list[Path]:
    """MODULES and what they need, in the order in which they load."""
    tool("depmod", "--basedir", root, release)
    plan = tool("modprobe", "--dirname", root, "--set-version", release, "--show-depends", "--all", *MODULES)
    return [Path(path) for path in dict.fromkeys(re.findall(r"^insmod (.+\.ko)", plan, re.MULTILINE))]


def _build_siw(root: Path, release: str) -> Path:
    """Debian does not ship Soft-iWARP, but its source builds against the matching headers."""
    sources, tree = root / "usr/src", f"linux-source-{_series(release)}"
    tool("tar", "--extract", "--occurrence", "--file", f"{tree}.tar.xz", f"{tree}/{SIW_SOURCE}", cwd=sources)
    module = sources / tree / SIW_SOURCE
    makefile = sources / f"linux-headers-{release.removesuffix('-amd64')}-common/Makefile"
    tool("make", "-j2", "-f", makefile, f"M={module}", "CONFIG_RDMA_SIW=m", "modules",
         cwd=sources / f"linux-headers-{release}")
    tool("strip", "--strip-debug", module / "siw.ko")
    return module / "siw.ko"


def _pack_initrd(modules: list[Path], archive: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        tree = Path(name)
        for folder in ("bin", "modules", "host"):
            (tree / folder).mkdir()
        shutil.copy("/bin/busybox", tree / "bin")
        shutil.copy(INIT, tree / "init")
        for order, module in enumerate(modules):
            shutil.copy(module, tree / "modules" / f"{order:03}-{module.name}")
        tool("sh", "-c", 'find . | busybox cpio -o -H newc >"$0"', archive, cwd=tree)
