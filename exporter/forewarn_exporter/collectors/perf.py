"""Instructions per cycle of each job, from `perf stat`. Off by default. A few jobs are measured at each poll."""

import re
from collections import Counter, defaultdict

from forewarn_exporter.api import Collector, Command, NotApplicableError, Reply, Request, Samples, gauge, output_of
from forewarn_exporter.collectors.base import Context

IPC = gauge("hpc_job_instructions_per_cycle", "The job's instructions per CPU cycle, when last measured.", "job_id")

JOBS_PER_POLL = 4
MAX_PIDS = 64
SECONDS_PER_JOB = "0.2"

_COUNT = re.compile(r"^(\d+),[^,]*,(?:\w+/)?(instructions|cycles)\b", re.MULTILINE)


class PerfCollector(Collector):
    name = "perf"
    pauses_if_skipped = False
    on_by_default = False

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._next: dict[int, Command] = {}
        self._ratios: dict[int, float | None] = {}
        self._unsupported = False

    def request(self) -> Request:
        return Request(commands=tuple(self._next.values()))

    def collect(self, reply: Reply, samples: Samples) -> None:
        asked, self._next = self._next, {}
        if self.context.jobs is None:
            raise NotApplicableError("the jobs' processes are not known")
        for job_id, command in asked.items():
            self._ratios.pop(job_id, None)  # To the back of the line.
            self._ratios[job_id] = self._ratio(reply, command, samples)
        if self._unsupported:
            raise NotApplicableError("this CPU offers perf no hardware counters")
        pids: dict[int, list[str]] = defaultdict(list)
        for pid, job_id in self.context.jobs.by_pid.items():
            pids[job_id].append(str(pid))
        self._ratios = {job_id: ratio for job_id, ratio in self._ratios.items() if job_id in pids}
        for job_id, ratio in self._ratios.items():
            samples.add(IPC, ratio, str(job_id))
        for job_id in [*sorted(pids.keys() - self._ratios.keys()), *self._ratios][:JOBS_PER_POLL]:
            counting = ("perf", "stat", "-x,", "-e", "instructions,cycles", "-p", ",".join(pids[job_id][-MAX_PIDS:]))
            self._next[job_id] = Command((*counting, "--", "sleep", SECONDS_PER_JOB), timeout=5)

    def _ratio(self, reply: Reply, command: Command, samples: Samples) -> float | None:
        result = reply.commands[command]
        if re.search("perf_event_paranoid|[Pp]ermission", result.stderr):
            samples.cannot_see("job_perf", "jobs' CPU counters, which need root or CAP_PERFMON")
            return None
        if result.status and result.stderr:  # A process ended before perf could attach to it.
            return None
        output_of(reply, command)
        self._unsupported = "<not supported>" in result.stderr
        counts: Counter[str] = Counter()
        for count, event in _COUNT.findall(result.stderr):
            counts[event] += int(count)
        return round(counts["instructions"] / counts["cycles"], 3) if counts["cycles"] else None
