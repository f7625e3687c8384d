"""A real kernel's log, read over SSH by an account with no privileges."""

import re

import pytest

from forewarn_alerting.store.store import read_store, store_path
from forewarn_common.config.settings import load_config
from forewarn_exporter.collectors.registry import BUILT_IN
from tests.support.guest import NODE
from tests.support.processes import fetch_json, forewarn, wait_for

LOST, QUIET = "hpc_node_kernel_log_lost_lines_total", "hpc_node_kernel_event_quiet_seconds"
# A program whose process and library are named like faults. The kernel prints both names when it crashes.
FORGERY = r"""
cd $(mktemp -d); file=$'x\n3,9,9,-;BUG: kernel NULL pointer dereference\nEXT4-fs error (device forged): a'
cp /lib/x86_64-linux-gnu/libc.so.6 "$file"; ln -s "$file" libc.so.6
for name in 'BUG: soft locku' $'\nkernel BUG at' 'INFO: task a:1 '; do
    ! LD_LIBRARY_PATH=$PWD perl -e '$0 = shift; print unpack "p", pack "Q", 8' "$name"
done 2>/dev/null
logger -p kern.err -t kernel 'BUG: kernel NULL pointer dereference'
rm -r "$PWD"
"""


@pytest.fixture
def site(site):
    """Only the collectors that matter here, since the guest is slow."""
    needed = ("slurm_nodes", "slurm_queue", "jobs", "kernel_log")
    site.exporter |= {"slow_interval": "2s", "collectors": {kind.name: kind.name in needed for kind in BUILT_IN}}
    site.alerter |= {"rules": ["builtin"], "interval": "2s"}
    return site


@pytest.fixture
def new_disk(guest):
    """Mount a small ext4 file system, and give its device's name, which the log has not seen yet."""
    script = """device=loop$((100 + $(cut -d. -f1 /proc/uptime))); truncate -s 4M small.img; mkfs.ext4 -q small.img
        losetup /dev/$device small.img; mount --mkdir /dev/$device small; printf $device"""
    undo = "device=$(findmnt -no SOURCE /tmp/small); umount small; losetup -d $device; rm -r small small.img"
    with guest.changed(script, undo=undo) as device:
        yield device


def stored(site, since):
    with read_store(store_path(None, load_config(site.save()))) as store:
        return [event for _, _, event in store.history.kernel_events(node=NODE) if event.cursor > since]


def faults(scrape):
    return {(sample.labels["event"], sample.labels["device"]) for sample in scrape.select(QUIET, **{"class": "fault"})}


def test_without_the_group_the_log_is_reported_as_hidden(site):
    site.exporter |= {"slurm": "none", "nodes": [NODE]}
    checked = forewarn("check", "--connect", "--config", site.save())
    assert checked.returncode == 0, checked.stdout
    assert "this account cannot see the kernel's log, which needs the group systemd-journal" in checked.stdout


def test_real_events_are_stored_once_and_only_the_nodes_fault_alerts(site, guest, submit, new_disk):
    def alerted():
        alerts = fetch_json(f"{site.alerter_url}/api/v1/alerts")["data"]["alerts"]
        mine = (alert for alert in alerts if alert["labels"]["alertname"] == "NodeKernelFault")
        return {alert["annotations"]["summary"]: alert["activeAt"] for alert in mine}

    def has_read():
        return (scrape := site.scrape()).select(LOST, node=NODE) and scrape

    started = int(guest.run("tr -d . </proc/uptime").split()[0]) * 10_000
    site.alerter["exporters"] = [site.exporter_url]
    with guest.changed("gpasswd -a monitor systemd-journal", undo="gpasswd -d monitor systemd-journal"):
        exporter = site.start("exporter")
        site.start("alerter")
        # A guest that is kept running has the errors of this test's earlier runs.
        earlier = faults(wait_for(has_read, "the first read"))
        assert {event for event, device in earlier if not re.fullmatch(r"loop\d{3,}", device)} == set()

        guest.run(FORGERY, user="bob")
        assert guest.run("journalctl -k -n 50 -o cat").count("\nEXT4-fs error (device forged)") >= 3
        job_id = submit("tail /dev/zero", "--mem=30")
        guest.run(f"echo on purpose >/sys/fs/ext4/{new_disk}/trigger_fs_error")
        summary = f"The kernel on {NODE} has logged a fault: ext4 error on {new_disk}"
        before = wait_for(lambda: summary in (found := alerted()) and found, "the alert")
        wait_for(lambda: int(job_id) in [event.job_id for event in stored(site, started)], "the OOM kill")
        assert len(before) == len(earlier) + 1

    # This time through /dev/kmsg, as where dmesg is allowed.
    with guest.changed("sysctl kernel.dmesg_restrict=0", undo="sysctl kernel.dmesg_restrict=1"):
        exporter.stop()
        site.start("exporter")
        assert faults(wait_for(has_read, "a read after the restart")) == earlier | {("ext4 error", new_disk)}
    fed = fetch_json(f"{site.exporter_url}/api/v1/events?since=0")
    assert new_disk in [event["kernel"]["device"] for event in fed["events"] if "kernel" in event]

    def position():
        with read_store(store_path(None, load_config(site.save()))) as store:
            return store.database.row("SELECT cursor FROM feeds")[0]

    wait_for(lambda: position() >= fed["next"], "the feed to be recorded")
    site.wait_for_evaluations(1)
    assert alerted() == before
    assert sorted((event.name, event.category, event.device, event.job_id) for event in stored(site, started)) == [
        ("ext4 error", "fault", new_disk, None),
        ("memory limit reached", "application", "", int(job_id)),
    ]
