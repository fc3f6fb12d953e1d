"""The benchmark must not credit a wrong copy, nor misjudge a target. Nothing here asserts on speed."""
import pytest

from bench import machine, options, report, trial
from bench.processes import command
from bench.results import Run, Table
from bench.rig import Plan, Rig
from bench.sections import peers
from bench.workloads import PROXY
from lab.host import Host


@pytest.mark.parametrize("afterwards, failure", [
    ("true", None),
    ("printf abcdefgh | dd of=proxy.0001002.dpx bs=1 seek=100000 conv=notrunc", "differs"),
    ("rm proxy.0001002.dpx", "differs"),
    ("mv proxy.0001002.dpx other.dpx", "differs"),
    ("touch .leftover", "differs"),
    ("exit 3", "exited with 3"),
])
def test_only_an_exact_copy_counts(tmp_path_factory, monkeypatch, afterwards, failure):
    for step in ("drop_caches", "touch_memory", "flush"):
        monkeypatch.setattr(machine, step, lambda *_: None)

    def copier(job):
        return Plan([command("sh", "-c", f'cp -r "$0" "$1" && cd "$1"/* && {afterwards}', job.source, job.landing)])

    here, work, table = Host(), tmp_path_factory.getbasetemp() / "bench", Table("")
    work.mkdir(exist_ok=True)
    case = trial.Case("proxy", PROXY.scaled(0.0002))
    trial.interleave(table, Rig(here, here, "127.0.0.1", work, work, []), [case], {"cp": copier}, rounds=1)
    assert (table.measured("proxy", "cp") is None) == (failure is not None)
    assert [failure in message for message in table.row("proxy", "cp").failures] == ([True] if failure else [])


@pytest.mark.parametrize("rates, bound, outcome", [
    ({"framewire": 200, "rsync": 50, "gridftp": 100, "fio": 400}, 2, "met"),
    ({"framewire": 190, "rsync": 50, "gridftp": 100, "fio": 400}, 2, "MISSED"),
    ({"framewire": 145, "gridftp": 100, "fio": 150}, 0.95, "met"),
    ({"framewire": 140, "gridftp": 100, "fio": 150}, 0.95, "MISSED"),
    ({"framewire": 200, "fio": 150}, 2, "not measured"),
])
def test_the_target_is_twice_the_best_peer_or_the_disk(rates, bound, outcome):
    table = Table("")
    for tool, rate in rates.items():
        table.row("scan4k", tool).runs.append(Run(seconds=1, payload_bytes=rate, files=1, cpu_seconds=1))
    verdict = peers.verdicts(table)[0]
    assert (verdict.bound, verdict.outcome) == (bound, outcome)


@pytest.mark.parametrize("flags, rounds", [([], [3, 1]), (["--rounds", "3"], [3, 3]), (["--rounds", "1"], [1, 1])])
def test_slow_sections_run_once_unless_told_otherwise(monkeypatch, flags, rounds):
    monkeypatch.setattr("sys.argv", ["bench/run", "all", *flags])
    assert [chosen.rounds for chosen in options.parse(["peers", "lab"], []).values()] == rounds


def test_a_section_that_stopped_claims_no_medians():
    table = Table("", rounds=3)
    assert "Medians of 3" in report.table_text(table) and not table.failed
    table.stopped = "No space left"
    assert "Medians" not in report.table_text(table) and "No space left" in report.table_text(table) and table.failed
