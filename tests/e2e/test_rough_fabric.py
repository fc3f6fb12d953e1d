"""Jobs in the lab while the link, the peer or the device misbehaves."""
import signal
import time

import pytest

from tests.e2e.harness import on_lanes, wait_until
from tests.e2e.trees import KIB, MIB, frames

# CI runs these on Soft-RoCE, and the long form on Soft-iWARP too.
on_both_devices = on_lanes("rxe", long=["siw"])


def job_under_way(site, lab, *flags):
    """A job that has seconds to go, on a link slowed for the purpose."""
    site.write(frames(16, MIB))
    lab.shape("rate 20mbit")
    job = site.start_send("shot", *flags)
    wait_until(lambda: site.service.metric("framewire_received_bytes_total") or job.process.poll(), interval=0.1)
    assert not job.process.poll()
    return job


@on_both_devices
def test_three_jobs_under_loss_duplication_and_reordering(site, rough_lab):
    site.write(frames(3, MIB + 1) | frames(30, 10 * KIB, "shot/proxy"))
    rough_lab.shape("delay 1ms loss 1% duplicate 1% reorder 1%")
    jobs = {folder: site.start_send("shot", to=folder) for folder in ("one", "two", "three")}
    for folder, job in jobs.items():
        assert job.wait(170).expect(0).report["transport"] == "rdma"
        site.assert_all_landed(folder)
    if site.lane.name == "rxe":
        assert rough_lab.b.roce_counters()["out_of_seq_request"] > 0


@on_both_devices
@pytest.mark.parametrize("outage", ["no carrier", pytest.param("silence", marks=pytest.mark.long)])
def test_a_link_that_is_down_for_10_s(site, rough_lab, outage):
    job = job_under_way(site, rough_lab)
    if outage == "no carrier":
        rough_lab.b.set_link(up=False)
    else:
        rough_lab.shape("loss 100%")
    time.sleep(10)
    assert not job.process.poll()
    rough_lab.shape("")
    rough_lab.b.set_link(up=True)
    assert sum(job.wait().expect(0).files) == 16
    site.assert_all_landed()


@on_both_devices
def test_a_frozen_service_is_reported_within_30_s(site, rough_lab):
    job = job_under_way(site, rough_lab, "--retry-for", 0)
    site.service.process.signal(signal.SIGSTOP)
    assert job.wait(30).expect(3).kinds == ["peer_lost"]
    site.service.process.signal(signal.SIGCONT)
    wait_until(lambda: site.service.metric("framewire_active_jobs") == 0, interval=0.2)
    site.assert_nothing_wrong_landed()


@pytest.mark.long
@on_both_devices
def test_a_frozen_client_is_dropped_within_30_s(site, rough_lab):
    job = job_under_way(site, rough_lab)
    job.process.signal(signal.SIGSTOP)
    wait_until(lambda: site.service.metric("framewire_active_jobs") == 0, timeout=30, interval=0.5)
    rough_lab.shape("")
    job.process.signal(signal.SIGCONT)
    job.wait().expect(0)
    site.assert_all_landed()


@on_both_devices
def test_the_service_outlives_its_device(site, rough_lab):
    job, device = job_under_way(site, rough_lab, "--retry-for", 0), site.lane.name
    # A soft device's removal ends only when every process has closed it, and librdmacm keeps its last one open.
    removal = rough_lab.b.spawn("rdma", "link", "delete", f"{device}0")
    try:
        wait_until(lambda: device not in rough_lab.b.run("rdma", "link").stdout, timeout=20)
        rough_lab.shape("")
        # Until then, the lanes that are open may go on working.
        outcome = job.wait(60)
        assert outcome.status in (0, 3) and outcome.files[0] <= len(site.assert_nothing_wrong_landed())
        assert site.send("shot", to="later", transport="auto").expect(0).report["transport"] == "tcp"
        site.assert_all_landed("later")
    finally:
        site.service.stop()
        removal.wait(30)
        rough_lab.b.device = None
