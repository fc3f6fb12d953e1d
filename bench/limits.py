"""What the disks and the link can do with a workload's number of bytes, when there are no files to look after."""

import json

from . import machine, workloads
from .processes import Usage, command
from .rig import Job, Plan, Server, Tool
from .workloads import MIB, Workload

FIO = ("fio", "--output-format=json", "--ioengine=io_uring", "--direct=1", "--bs=1M", "--iodepth=32",
       "--fixedbufs")
# Huge pages and fixed buffers, as Framewire has. Without them fio shows less than the disk can do.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
IPERF_STREAMS = 2  # One process each, because iperf3 has a single thread.


def _fio_seconds(clients: list[Usage]) -> float:
    jobs = [json.loads(client.stdout)["jobs"][0] for client in clients]
    return float(max(job[direction]["runtime"] for job in jobs for direction in ("read", "write"))) / 1000


def fio(job: Job) -> Plan:
    """Reads one file while writing and flushing a new one, both as large as the workload."""
    size = -(-job.workload.total_bytes // MIB) * MIB
    # Rounded up, so that workloads of about one size share the file.
    solid = Workload("fio", 1, 1 << (size - 1).bit_length(), shrunk=True)
    source = job.rig.sender.call(workloads.make, solid, job.source.parent) / next(solid.files())[0]
    return Plan(
        clients=[command(*FIO, "--readonly", "--name=read", "--rw=read", f"--size={size}", f"--filename={source}",
                         **HUGE_PAGES)],
        receiver_clients=[command(*FIO, "--name=write", "--rw=write", f"--size={size}", "--fallocate=native",
                                  "--end_fsync=1", f"--filename={job.landing}/fio", **HUGE_PAGES)],
        copies=False, own_seconds=_fio_seconds)


def iperf3(job: Job) -> Plan:
    rig = job.rig
    ports = {rig.receiver.call(machine.free_port, rig.address) for _ in range(IPERF_STREAMS)}
    return Plan(
        servers=[Server(command("iperf3", "--server", "--bind", rig.address, "--port", port), port) for port in ports],
        clients=[command("iperf3", "--client", rig.address, "--port", port, "--zerocopy", "--length", "1M",
                         "--bytes", job.workload.total_bytes // len(ports)) for port in ports],
        copies=False)


LIMITS: dict[str, Tool] = {"fio": fio, "iperf3": iperf3}
