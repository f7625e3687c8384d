"""The kernel's log, through the real script and a real shell. The lines are synthetic, as is `journalctl`."""

import json
import os
import re
import subprocess

import pytest

from forewarn_common.config.kernel_log import KernelLogConfig
from forewarn_common.config.settings import load_config
from forewarn_common.privacy import Mentions
from forewarn_common.problems import InputError
from forewarn_common.transport import CommandResult
from forewarn_exporter.collectors.base import JobsOnNode
from forewarn_exporter.kernel import lines
from forewarn_exporter.kernel.events import recognise
from tests.support.collectors import NOW, Host, slurm
from tests.support.processes import REPOSITORY

PATTERNS = KernelLogConfig().all_patterns()
QUIET, LOST = "hpc_node_kernel_event_quiet_seconds", "hpc_node_kernel_log_lost_lines_total"
EXT4 = "EXT4-fs error (device sda1): ext4_lookup:1855: inode #2: comm ls: deleted inode referenced: 12"
HOUR, DAY = 3600, 86400
JOURNALCTL = '#!/bin/sh\ncase "$*" in *json*) tac journal | head -n "$3" ;; *) cat system ;; esac\n'


def xid(code, detail="pid=77, name=python3, Ch 00000008", gpu="3B"):
    return f"NVRM: Xid (PCI:0000:{gpu}:00): {code}, {detail}"


def oom(cgroup, constraint="MEMCG"):
    limit = f"oom_memcg={cgroup}" if constraint == "MEMCG" else "global_oom"
    start = f"oom-kill:constraint=CONSTRAINT_{constraint},nodemask=(null),cpuset=/,mems_allowed=0"
    return f"{start},{limit},task_memcg={cgroup},task=tail,pid=873,uid=1001"


def event_in(text, config=None):
    found = recognise(lines.Line("b", 1, 1, None, text, 1, ""), "n1", config or KernelLogConfig(), {})
    return found and found.event


class Node:
    """A node that booted ten days ago, with its log in the journal or in /dev/kmsg."""

    def __init__(self, folder, source):
        (folder / "dev").mkdir()
        (folder / "journalctl").write_text(JOURNALCTL)
        (folder / "journalctl").chmod(0o755)
        self.folder, self.source, self.now, self.sequence = folder, source, NOW, 0
        self.file = folder / ("journal" if source == "journal" else "dev/kmsg")
        self.boot(ago=10 * DAY)
        self.restart_exporter()

    def boot(self, ago):
        self.booted = self.now - ago
        if self.source == "kmsg":
            self.file.write_text("")
        self.log("Linux version 6.12.0", ago=ago)

    def restart_exporter(self):
        self.host = Host()

    def log(self, *texts, ago=1, priority=3, **fields):
        with self.file.open("a") as file:
            for text in texts:
                self.sequence += 1
                print(
                    self._row(text, int((self.now - ago - self.booted) * 1e6) + self.sequence, priority, fields),
                    file=file,
                )

    def _row(self, text, stamp, priority, fields):
        if self.source == "kmsg":
            escaped = re.sub(r"[\0-\x1f\\]", lambda found: f"\\x{ord(found[0]):02x}", text)
            return f"{priority},{self.sequence},{stamp},-;{escaped}\n SUBSYSTEM=block"
        entry = {
            "__CURSOR": f"s=1;i={self.sequence:x};b=2",
            "__REALTIME_TIMESTAMP": str(self.booted * 10**6 + stamp),
            "__MONOTONIC_TIMESTAMP": str(stamp + 40),
            "_SOURCE_MONOTONIC_TIMESTAMP": str(stamp),
            "_BOOT_ID": f"{self.booted:032x}",
            "MESSAGE": list(text.encode()) if "\x01" in text else text,
        }
        return json.dumps(entry | fields, separators=(",", ":"))

    def read(self, after=120, mounts=""):
        def run(command):
            environment = {"PATH": f"{self.folder}:{os.defpath}"}
            argv = ["sh", "-c", '[ ! -p held-open ] || exec 5<>held-open; exec "$@"', "sh", *command.argv]
            done = subprocess.run(argv, cwd=self.folder, env=environment, capture_output=True, text=True)
            return CommandResult(done.returncode, done.stdout)

        self.now += after
        files = {"/proc/sys/kernel/random/boot_id": f"{self.booted:032x}", "/proc/uptime": str(self.now - self.booted)}
        scrape = self.host.collect("kernel_log", output=run, now=self.now, files=files | {"/proc/mounts": mounts})
        assert scrape.bad_lines == []
        return scrape

    def events(self):
        return self.host.cluster.tracker.log.after(0, 10_000).events


@pytest.fixture(params=["journal", "kmsg"])
def node(request, tmp_path):
    return Node(tmp_path, request.param)


@pytest.fixture
def journal(tmp_path):
    return Node(tmp_path, "journal")


def test_each_pattern_takes_its_own_example_and_is_in_the_docs():
    rows = {
        line.split("`")[1]: line
        for line in (REPOSITORY / "docs/kernel-log.md").read_text().splitlines()[::-1]
        if line.startswith("| `")
    }
    for pattern in PATTERNS:
        assert next(each for each in PATTERNS if each.match(pattern.example)) is pattern
        assert pattern.kind == "xid" or pattern.name in rows[pattern.class_ or "fault"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (EXT4, ("filesystem", "fault", "sda1", None, None)),
        (
            "blk_update_request: I/O error, dev nvme0n1, sector 8 op 0x1:(WRITE)",
            ("disk", "fault", "nvme0n1", None, None),
        ),
        (EXT4.replace("sda1", "loop3"), ("filesystem", "application", "loop3", None, None)),
        ("I/O error, dev sr0, sector 0 op 0x0:(READ) flags 0x80700", None),
        ("EXT4-fs (sda1): mounted filesystem with ordered data mode", None),
        ("traps: a.out[12] general protection fault ip:4 sp:7 error:0 in a.out[400000+1000]", None),
        (xid(31), ("xid", "application", "0000:3b:00.0", 31, None)),
        ("NVRM: Xid (0000:03:00): 48, An uncorrectable double bit error", ("xid", "reset", "0000:03:00.0", 48, None)),
        ("NVRM: Xid (PCI:0000:01:00 GPU-I:05): 94, pid='<unknown>'", ("xid", "application", "0000:01:00.0", 94, None)),
        (xid(45), ("xid", "none", "0000:3b:00.0", 45, None)),
        (xid(999), ("xid", "none", "0000:3b:00.0", 999, None)),
        (xid(149, "NETIR_LINK_EVT Fatal XC0 i0 Link 08"), ("xid", "nvlink", "0000:3b:00.0", 149, None)),
        (
            xid(149, "pid=7, name=a Nonfatal XC0 , NETIR Fatal XC0 i0 Link 08"),
            ("xid", "nvlink", "0000:3b:00.0", 149, None),
        ),
        (xid(13, "pid=7, name=): 79, x\n, Graphics Exception"), ("xid", "application", "0000:3b:00.0", 13, None)),
        (
            "NVRM: The NVIDIA GPU 0000:29:00.0\nNVRM: (PCI ID: 10de:26b9) has\nNVRM: fallen off the bus and is",
            ("xid", "restart", "0000:29:00.0", 79, None),
        ),
        (oom("/slurm_n1/uid_1001/job_7/step_0/task_0"), ("oom", "application", "", None, 7)),
        (oom("/system.slice/slurmstepd.scope/job_81/step_batch/user"), ("oom", "application", "", None, 81)),
        (oom("/system.slice/slurmstepd.scope/job_81/step_0", "NONE"), ("oom", "fault", "", None, 81)),
        (oom("/system.slice/slurmstepd.scope/job_81/step_0", "CPUSET"), ("oom", "application", "", None, 81)),
        (oom("/user.slice/user@7.service/slurmstepd.scope/job_81/x"), ("oom", "application", "", None, None)),
    ],
)
def test_what_a_line_means(text, expected):
    event = event_in(text)
    assert (event and (event.kind, event.category, event.device, event.code, event.job_id)) == expected


def test_no_name_of_a_process_or_a_file_passes_for_a_fault():
    places = (
        "{name}[4242]: segfault at 0 ip 0000000000401000 sp 00007ffc0a1b2c30 error 4 in {file}[401000+1000]",
        "traps: {name}[4242] trap divide error ip:401000 sp:7ffc0a1b2c30 error:0 in {file}[401000+1000]",
        "{name} invoked oom-killer: gfp_mask=0xcc0(GFP_KERNEL), order=0, oom_score_adj=0",
        "{name}: page allocation failure: order:4, mode:0x40cc0(GFP_KERNEL|__GFP_COMP)",
        "Memory cgroup out of memory: Killed process 873 ({name}) total-vm:53468kB",
        "NFS: state recovery failed for open file ana/{file}, error = -116",
        "fuse: Unknown parameter '{file}'",
    )
    short = [
        "nvme nvme0: I/O",
        "XFS (a): I/O Er",
        "EDAC MC0: 1 UE ",
        "INFO: task a:1 ",
        "kernel BUG at a",
        "x\nBUG: soft",
    ]
    for example in (pattern.example for pattern in PATTERNS):
        for name in (example[:15], *short):
            for file in (example[15:], f"x\n{example}"):
                assert [place for place in places if event_in(place.format(name=name, file=file))] == [], example


def test_a_fault_shows_at_once_is_fed_once_and_ends_after_an_hour_in_which_the_log_was_read(node):
    assert [sample.name for sample in node.read().samples] == [LOST]
    node.log(EXT4, "eth0: Link is Up", ago=-100)
    assert node.read().value(QUIET, kind="filesystem", event="ext4 error", device="sda1", **{"class": "fault"}) == 0
    assert node.read(after=5 * HOUR).value(QUIET) == 180, "the time in which the node did not answer is not quiet"
    assert [bool(node.read(after=180).select(QUIET)) for _ in range(19)] == [True] * 18 + [False]
    (event,) = node.events()
    assert (event.time, event.kernel.node, event.kernel.text) == (pytest.approx(NOW + 220, abs=0.01), "n1", EXT4)


def test_a_fault_during_an_outage_still_shows_but_an_old_one_at_the_start_does_not(node):
    node.log(EXT4, ago=2 * DAY)
    node.log(EXT4, ago=2 * HOUR)
    assert not node.read().select(QUIET)
    assert len(node.events()) == 1
    node.log(EXT4, ago=-60)
    assert node.read(after=3 * HOUR).select(QUIET)


def test_a_restarted_exporter_finds_the_same_events_and_the_same_series(node):
    node.read()
    node.log(EXT4, xid(119), ago=-100)
    node.read()
    before = [event.kernel for event in node.events()]
    node.restart_exporter()
    scrape = node.read(after=600)
    assert [event.kernel for event in node.events()] == before
    assert (scrape.value(QUIET), scrape.value("hpc_gpu_xid_active", gpu="0000:3b:00.0", xid="119")) == (620, 1)


def test_a_reboot_cures_some_xids_and_the_lines_before_a_crash_are_read(journal):
    journal.log(xid(79), ago=3 * DAY)
    journal.log(xid(119, gpu="5e"), xid(54, gpu="86"))
    assert journal.read().by("hpc_gpu_xid_active", "class") == {"restart": 1, "reset": 1, "inspect": 1}
    journal.log("watchdog: BUG: soft lockup - CPU#1 stuck for 23s! [a:1]", ago=-10)
    journal.boot(ago=-300)
    scrape = journal.read(after=400)
    assert (scrape.by("hpc_gpu_xid_active", "class"), scrape.by(QUIET, "kind")) == ({"inspect": 1}, {"lockup": 0})
    assert [event.kernel.code for event in journal.events()] == [119, 54, None]


def test_bursts_of_serious_xids_are_counted_for_a_day(node):
    for ago in (25 * HOUR, 9 * HOUR, 9 * HOUR - 170, 9 * HOUR - 340, HOUR):
        node.log(xid(119), xid(31, gpu="5e"), xid(45), ago=ago)
    assert node.read().by("hpc_gpu_serious_xid_bursts", "gpu") == {"0000:3b:00.0": 2}
    assert node.read(after=20 * HOUR).value("hpc_gpu_serious_xid_bursts") == 1


def test_a_flood_is_counted_and_hides_no_other_line(node):
    node.read()
    node.log(xid(48), EXT4, *[xid(45)] * 11_000, ago=-60)
    scrape = node.read()
    assert (scrape.value(LOST), scrape.by("hpc_gpu_xid_active", "xid").keys()) == (11_000 - 110, {"45", "48"})
    assert scrape.select(QUIET, kind="filesystem")
    assert len(node.events()) == 2 + 10 + 1


def test_lines_beyond_the_limit_of_a_read_are_counted(node, monkeypatch):
    for module in ("kernel.lines", "collectors.kernel_log"):
        monkeypatch.setattr(f"forewarn_exporter.{module}.MAX_SCANNED", 50)
    node.read()
    node.log(*["noise"] * 80)
    assert [node.read().value(LOST) for _ in range(2)] == [30, 30]


def test_lines_that_the_journal_missed_are_counted(journal):
    journal.read()
    journal.log("Missed 9 kernel messages", "noise")
    journal.log("Missed 412 kernel messages", MESSAGE_ID="e9bf28e6e834481bb6f48f548ad13606")
    journal.log("noise")
    assert journal.read().value(LOST) == 412


def test_a_control_character_hides_no_line_and_a_newline_makes_none(node):
    node.log(xid(119, "pid=7, name=\x01, Timeout"), f"a[1]: segfault at 0 in x\n3,9,9,-;{EXT4}\n{EXT4}", "noise")
    node.read()
    assert [event.kernel.text for event in node.events()] == [xid(119, "pid=7, name=\\x01, Timeout")]


def test_what_a_program_wrote_to_kmsg_does_not_count(tmp_path):
    node = Node(tmp_path, "kmsg")
    node.log(EXT4, priority=11)
    assert not node.read().select(QUIET)


def test_a_change_of_source_repeats_nothing(tmp_path):
    node = Node(tmp_path, "kmsg")
    node.log(EXT4, ago=2 * HOUR)
    node.read()
    node.source, node.file, node.sequence, node.now = "journal", tmp_path / "journal", 1, NOW
    node.log(EXT4, ago=2 * HOUR)
    assert not node.read(after=240).select(QUIET)
    assert len(node.events()) == 1


def test_events_are_tied_to_jobs_that_have_ended_or_are_named_later(journal):
    host = journal.host
    host.context.jobs = JobsOnNode(by_pid={77: 5}, ids_by_name={"s2CDMB7RKW3900": 6})
    journal.read()
    host.context.jobs = JobsOnNode()
    scope = "/system.slice/n1_slurmstepd.scope"
    journal.log(xid(31), oom(f"{scope}/s2CDMB7RKW3900/step_0/user"), oom(f"{scope}/s2CDMB7RKW3A00/step_0"), ago=-60)
    journal.read()
    host.cluster.queue_reader.job_ids_by_sluid = {"s2CDMB7RKW3A00": 7}
    journal.read()
    assert [event.kernel.job_id for event in journal.events()] == [5, 6, None, 7]


def test_where_slurm_has_no_sluids_a_line_is_not_tied_to_just_any_job(journal):
    journal.host.collect("slurm_queue", output=slurm({"JobID": "99", "Sluid": ""}))
    journal.log(EXT4, oom("/slurm/uid_1001/job_7/step_0"))
    journal.read()
    assert [event.kernel.job_id for event in journal.events() if event.kernel] == [None, 7]


def test_an_empty_answer_is_not_taken_for_a_quiet_log(journal):
    kept = journal.file.read_text()
    journal.file.write_text("")
    assert "no journal and no /dev/kmsg" in journal.read().hidden["kernel_log"]
    (journal.folder / "run/systemd/journal").mkdir(parents=True)
    assert "needs the group systemd-journal" in journal.read().hidden["kernel_log"]
    (journal.folder / "system").write_text("Started a unit.\n")
    scrape = journal.read()
    assert ("as in a container" in scrape.hidden["kernel_log"], scrape.samples, scrape.fault) == (True, [], "")

    journal.file.write_text(kept)
    journal.read()
    journal.file.write_text("")
    assert not journal.read().hidden, "the journal has only rotated this boot's lines out"
    journal.booted = journal.now
    assert journal.read().hidden


def test_a_line_has_no_text_where_users_are_not_named(journal):
    journal.log(oom("/slurm/uid_1001/job_7"))
    journal.read()
    hidden = Mentions(lambda _: "").hide_in_event(journal.events()[0])
    assert (hidden.kernel.job_id, "1001" in str(hidden.kernel._replace(cursor=0))) == (7, False)


def test_the_example_in_the_docs_adds_and_reclassifies(write):
    (text,) = re.findall(r"(?s)```yaml\n(.*?)```", (REPOSITORY / "docs/kernel-log.md").read_text())
    config = load_config(write("c.yml", text)).exporter.kernel_log
    texts = (config.patterns[0].example, "INFO: task a:1 blocked for more than 120 seconds.", xid(94), xid(13))
    assert [event_in(text, config).category for text in texts] == ["fault", "none", "reset", "application"]


def test_a_loop_device_is_the_nodes_fault_only_if_the_node_mounts_it(journal):
    journal.read(mounts="/dev/loop1 /gone ext4 rw 0 0\n")
    journal.log(*(EXT4.replace("sda1", f"loop{number}") for number in range(3)))
    scrape = journal.read(mounts="/dev/loop0 /data ext4 rw 0 0\n")
    assert {each.labels["device"]: (each.labels["event"], each.labels["class"]) for each in scrape.select(QUIET)} == {
        "loop0": ("ext4 error", "fault"),
        "loop1": ("ext4 error", "fault"),
        "loop2": ("damaged image", "application"),
    }


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("classes: {hung tusk: none}", "no bundled pattern is called `hung tusk`.*\n.*hung task"),
        ("classes: {hung task: ignore}", "`hung task` cannot be `ignore`"),
        ("xids: {94: fatal}", "cannot be `fatal`"),
        ("patterns: [{name: a, contains: mmfs, regex: '(', example: mmfs}]", "is not a regular expression"),
        ("patterns: [{name: a, contains: mmfs, regex: '(?P<dev>m)', example: mmfs}]", "`dev` .*\n.*device"),
        ("patterns: [{name: a, contains: mmfs, regex: 'unmount', example: 'mmfs: unmount'}]", "not match its example"),
        ("patterns: [{name: a, contains: gpfs, regex: 'mmfs', example: 'mmfs: unmount'}]", "lacks `gpfs`"),
        ("patterns: [{name: a, contains: mmfs, regex: 'mmfs: .*forced', example: 'mmfs: was forced'}]", "could forge"),
        ("patterns: [{name: a, contains: mmfs, regex: 'mmfs: panic', example: 'mmfs: panic'}]", "could forge"),
        ("patterns: [{name: a, contains: mmfs, regex: 'mmfs'}]", "`example` is missing"),
    ],
)
def test_a_wrong_setting_is_named(write, setting, expected):
    with pytest.raises(InputError, match=f"c.yml:3: .*{expected}"):
        load_config(write("c.yml", f"exporter:\n  kernel_log:\n    {setting}\n"))


def test_the_log_is_left_alone_while_the_kernel_is_quiet_but_not_while_the_journal_may_lag(journal):
    os.mkfifo(journal.folder / "held-open")  # In place of the session's /dev/kmsg.
    with (journal.folder / "held-open").open("r+b", buffering=0) as kmsg:
        journal.read()
        journal.read()
        journal.log(EXT4)
        assert journal.read().select(QUIET) == []
        kmsg.write(b"3,2,1,-;a record\n")
        assert len(journal.read().select(QUIET)) == 1
        journal.log(EXT4.replace("sda1", "sdb1"))
        assert len(journal.read().select(QUIET)) == 2
