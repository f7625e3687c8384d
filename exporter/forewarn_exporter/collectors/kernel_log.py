"""Faults and other events in the kernel's log. They go into the event feed too."""

from collections import ChainMap

from forewarn_common.config.kernel_log import XID
from forewarn_common.slurm.events import Event
from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.collectors.base import Collector, Context, JobsOnNode
from forewarn_exporter.kernel.events import recognise
from forewarn_exporter.kernel.lines import MAX_SCANNED, Line, Reading, parse_reading, read_command
from forewarn_exporter.kernel.recent import RecentEvents, Sort
from forewarn_exporter.metrics import Samples, counter, gauge
from forewarn_exporter.node.mounts import parse_mounts
from forewarn_exporter.replies import file_in, output_of

QUIET = gauge(
    "hpc_node_kernel_event_quiet_seconds",
    "For how long the kernel's log has been read without another such line. Absent from an hour on.",
    "kind",
    "event",
    "class",
    "device",
)
XID_ACTIVE = gauge(
    "hpc_gpu_xid_active",
    "1 until the kernel's log has been read for an hour without this Xid, or a reboot has cured it. Absent otherwise.",
    "gpu",
    "xid",
    "class",
)
XID_BURSTS = gauge(
    "hpc_gpu_serious_xid_bursts",
    "Bursts of serious Xids in the last 24 hours. One ends after 3 minutes without any. Absent if none.",
    "gpu",
)
LOST = counter(
    "hpc_node_kernel_log_lost_lines_total",
    "Lines of the kernel's log that a flood left unread. Absent if the log cannot be read.",
)

MAX_EVENT_AGE = 86400.0
# After this many events of one sort in a row, only the last of each read goes into the feed.
FED_IN_FULL = 10

_BOOT_ID, _UPTIME, _MOUNTS = "/proc/sys/kernel/random/boot_id", "/proc/uptime", "/proc/mounts"
_WHY_HIDDEN = {
    "refused": "the kernel's log, which needs the group systemd-journal",
    "empty": "the kernel's log: the journal has no line of it since the boot, as in a container",
    "absent": "the kernel's log: there is no journal and no /dev/kmsg, as in a container",
}


class KernelLogCollector(Collector):
    name = "kernel_log"
    is_slow = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._recent = RecentEvents()
        self._newest: Line | None = None
        self._source = self._quiet_source = ""
        self._read_at: float | None = None
        self._lost = 0
        # A job that an event has killed may be gone by the next read.
        self._earlier_pids: dict[int, int] = {}
        self._earlier_sluids: tuple[dict[str, int], ...] = ()
        self._earlier_mounted: set[str] = set()
        self._without_job: list[tuple[Event, str]] = []

    def reset(self) -> None:
        self._quiet_source = ""

    def request(self) -> Request:
        return Request(files=(_BOOT_ID, _UPTIME, _MOUNTS), commands=(self._command(),))

    def collect(self, reply: Reply, samples: Samples) -> None:
        command, self._quiet_source = self._command(), ""
        boot_id, uptime = file_in(reply, _BOOT_ID).strip().replace("-", ""), float(file_in(reply, _UPTIME).split()[0])
        reading, now = parse_reading(output_of(reply, command), boot_id), reply.received_at
        samples.bad_line(*reading.bad_lines)
        newest = reading.lines[0] if reading.lines else self._newest
        # A journal that has shown this boot's lines may since have rotated them out.
        is_readable = reading.source in ("journal", "kmsg") or (reading.source, self._source) == ("empty", "journal")
        if not (is_readable and newest and newest.boot_id == boot_id):
            samples.cannot_see(self.name, _WHY_HIDDEN.get(reading.source, _WHY_HIDDEN["empty"]))
            return
        if self._read_at is not None:
            self._lost += reading.lost + self._never_scanned(reading, newest)
            self._recent.pass_time(min(max(now - self._read_at, 0), self._usual_gap))
        lines = [(self._time_of(line, boot_id, uptime, now), line) for line in self._new(reading, boot_id)]
        # A damaged file system may have been unmounted since the last read.
        mounted = {mount.source for mount in parse_mounts(reply.files.get(_MOUNTS, ""))}
        self._record(lines, now, mounted | self._earlier_mounted)
        self._earlier_mounted = mounted
        self._newest, self._read_at = newest, now
        self._source = reading.source if reading.lines else self._source
        self._quiet_source = self._source if reading.is_quiet and reading.is_joined else ""
        samples.add(LOST, self._lost)
        for sort, quiet_for in self._recent.active(boot_id).items():
            if sort.kind == XID:
                samples.add(XID_ACTIVE, 1, sort.device, str(sort.code or ""), sort.category)
            else:
                samples.add(QUIET, round(quiet_for), sort.kind, sort.name, sort.category, sort.device)
        for gpu, count in self._recent.bursts(now).items():
            samples.add(XID_BURSTS, count, gpu)

    @property
    def _usual_gap(self) -> float:
        """The longest time between two reads, unless one has failed."""
        return self.context.settings.slow_interval + 2 * self.context.settings.interval

    def _command(self) -> Command:
        patterns = self.context.settings.kernel_log.all_patterns()
        return read_command(self._newest, (pattern.contains for pattern in patterns), self._quiet_source)

    def _new(self, reading: Reading, boot_id: str) -> list[Line]:
        """Return the lines that no earlier read had, the oldest first."""
        lines, last = reading.lines[::-1], self._newest
        if last is None or reading.is_joined:
            return lines
        return [
            line
            for line in lines
            if (line.cursor > last.cursor if line.boot_id == last.boot_id else line.boot_id == boot_id)
        ]

    def _never_scanned(self, reading: Reading, newest: Line) -> int:
        last = self._newest
        if not last or reading.is_joined or (last.boot_id, self._source) != (newest.boot_id, reading.source):
            return 0
        # The journal numbers other programs' lines too, so this can only be an estimate there.
        is_cut_short = reading.source == "kmsg" or reading.scanned >= MAX_SCANNED
        return max(newest.sequence - last.sequence - reading.scanned, 0) if is_cut_short else 0

    def _time_of(self, line: Line, boot_id: str, uptime: float, now: float) -> float:
        """Date a line by this host's clock. The kernel's own drifts, but a new line is newer than the last read."""
        logged = now - uptime + line.uptime if line.boot_id == boot_id or line.clock is None else line.clock
        return round(min(max(logged, self._read_at or logged), now), 3)

    def _record(self, lines: list[tuple[float, Line]], now: float, mounted: set[str]) -> None:
        context, config = self.context, self.context.settings.kernel_log
        jobs = context.jobs or JobsOnNode()
        pids, sluids = (
            ChainMap(self._earlier_pids, jobs.by_pid),
            (jobs.ids_by_name, context.cluster.queue_reader.job_ids_by_sluid),
        )
        found: dict[object, tuple[Event, str]] = {}
        for time, line in lines:
            # The process in an old line is not the one that has its id now.
            jobs_by_pid = pids if now - time <= self._usual_gap else {}
            if not (recognised := recognise(line, context.node, config, jobs_by_pid, mounted)):
                continue
            event, sluid = recognised
            count = self._recent.add(event, time, quiet_for=now - time if self._read_at is None else 0)
            if now - time < MAX_EVENT_AGE:
                key = event if count <= FED_IN_FULL else (Sort.of(event), event.job_id, sluid)
                found[key] = Event("kernel", time, kernel=event), sluid
        self._feed(list(found.values()), ChainMap(*sluids, *self._earlier_sluids))
        self._earlier_pids, self._earlier_sluids = jobs.by_pid, sluids

    def _feed(self, found: list[tuple[Event, str]], ids: ChainMap[str, int]) -> None:
        """At the first read, Slurm may not have named a job's SLUID yet. Its event is then sent again at the next."""
        late = [(event, sluid) for event, sluid in self._without_job if sluid in ids]
        self._without_job = [(event, sluid) for event, sluid in found if sluid and sluid not in ids]
        if events := [_with_job(event, ids.get(sluid)) for event, sluid in late + found]:
            self.context.cluster.tracker.log.append(events)


def _with_job(event: Event, job_id: int | None) -> Event:
    return event._replace(kernel=event.kernel._replace(job_id=job_id)) if event.kernel and job_id else event
