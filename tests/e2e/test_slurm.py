"""A real Slurm runs the job script against two services that share a volume."""
import json
import os
import re
import signal
from functools import partial

import pytest

from lab.host import REPOSITORY
from tests.e2e import trees
from tests.e2e.harness import CLIENT, wait_until
from tests.e2e.pictures import framewire
from tests.e2e.slurm import Slurm
from tests.e2e.test_shard import second_service
from tests.e2e.trees import KIB, frames

SCRIPT = REPOSITORY / "deploy/slurm/framewire-sbatch"


def reports(path):
    return [json.loads(line) for line in path.read_text().splitlines() if line.startswith("{")]


@pytest.mark.unsanitized
@pytest.mark.skipif(os.geteuid() != 0, reason="Slurm and its namespaces need root")
def test_four_shards_send_each_file_once_though_one_is_killed(bare_site):
    site, count, size = bare_site, 240, 128 * KIB
    site.write(frames(count, size, "day 1/it's $A") | {"day 1/empty": None, "day 1/latest": "it's $A"})
    with Slurm(site.sender, site.near / "slurm") as slurm:
        first = site.serve(prefix=slurm.inside)
        with second_service(site, prefix=slurm.inside) as second:
            for service in (first, second):
                page = f"http://127.0.0.1:{service.metrics_port}/metrics"
                service.metrics_page = partial(slurm.run, "busybox", "wget", "-qO-", page)
            variables = {"PATH": f"{CLIENT.parent}:{os.environ['PATH']}", "FRAMEWIRE_KEY": str(site.key)}
            said = slurm.run(SCRIPT, 4, "--json", "--limit-rate", "1.5M", site.source / "day 1", first.url(),
                             second.url(), "--", "--hash", "md5", env=variables, cwd=site.near)
            array, last = re.findall(r"[Jj]ob (\d+)", said)

            # An array's last task has the array's own id, so requeueing it by that would restart them all.
            wait_until(lambda: second.metric("framewire_received_bytes_total") > count * size / 6)
            os.kill(slurm.process_of(f"{array}_4"), signal.SIGKILL)
            assert slurm.wait_for(last)["ExitCode"] == "0:0"

            assert [slurm.job(f"{array}_{task}")["Restarts"] for task in (1, 2, 3, 4)] == ["0", "0", "0", "1"]
            landed = [service.metric("framewire_files_total", outcome="landed") for service in (first, second)]
            assert sum(landed) == count and min(landed) > count / 3

        step = slurm.run("srun", "--ntasks=3", CLIENT, "send", "--shard", "slurm", "--json", "day 1",
                         first.url("by srun"), env=variables, cwd=site.source)
    assert sorted(json.loads(line)["shard"]["number"] for line in step.splitlines()) == [1, 2, 3]
    site.assert_all_landed("by srun")

    [resumed] = reports(site.near / f"framewire-{array}-4.out")
    assert resumed["shard"] == {"number": 4, "count": 4}
    assert resumed["files"]["skipped"] > 0 and 0 < resumed["bytes_sent"] == resumed["files"]["sent"] * size
    [whole] = reports(site.near / f"framewire-{array}-last.out")
    assert whole["files"] == {"sent": 0, "skipped": count, "failed": 0} and whole["bytes_sent"] == 0
    [manifest] = (site.destination / "day 1/ascmhl").glob("*.mhl")
    assert "<md5" in manifest.read_text()
    framewire(site.destination, "verify", "day 1").expect(0)
    there = trees.describe(site.destination)
    assert {name: entry for name, entry in there.items() if "ascmhl" not in name} == site.sources()


@pytest.mark.parametrize("arguments, cure", [
    ("four shot fw://a/b", "usage:"), ("4 shot", "usage:"), ("4 fw://a/b", "usage:"),
    ("4 --report r.html shot fw://a/b", "after --"), ("4 --files-from - shot fw://a/b", "a file")])
def test_the_script_refuses_bad_usage_before_it_submits(bare_site, arguments, cure):
    finished = bare_site.sender.run(SCRIPT, *arguments.split(), check=False)
    assert finished.status == 2 and cure in finished.stderr
