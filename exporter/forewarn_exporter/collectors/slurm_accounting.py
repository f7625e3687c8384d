"""The jobs that have ended, from `sacct`, for the event feed. Without it, `squeue` still tells of most."""

import time

from forewarn_common.jobs import Job
from forewarn_common.transport import Reply, Request
from forewarn_exporter.collectors.base import Collector, Context
from forewarn_exporter.metrics import gauge
from forewarn_exporter.replies import CollectorError, NotApplicableError, output_of
from forewarn_exporter.samples import Samples
from forewarn_exporter.slurm.accounting import EndedJobsQuery

READ_UNTIL = gauge("hpc_slurm_accounting_timestamp_seconds", "The time up to which ended jobs have been read.")

# A record reaches the database some time after its job has ended.
OVERLAP = 120
# With more messages than this waiting in slurmctld, the database is behind, so the same span is read again.
MAX_BACKLOG = 50


def ended_jobs(query: EndedJobsQuery, reply: Reply) -> tuple[list[Job], list[str]]:
    result = reply.commands[query.command]
    if "accounting storage is disabled" in result.stderr + result.stdout:
        raise NotApplicableError("Slurm has no accounting")
    output = output_of(reply, query.command)
    # sacct can exit with 0 after failing to reach the database.
    if not output.strip() and "error:" in result.stderr:
        raise CollectorError(result.stderr.strip().splitlines()[-1])
    return query.parse(output)


class SlurmAccountingCollector(Collector):
    name = "slurm_accounting"
    scope = "accounting"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._query = EndedJobsQuery(0, 0)

    def request(self) -> Request:
        self._query = EndedJobsQuery(self.context.cluster.ledger.accounted_until - OVERLAP, time.time() + 1)
        return Request(commands=(self._query.command,))

    def collect(self, reply: Reply, samples: Samples) -> None:
        cluster, ledger = self.context.cluster, self.context.cluster.ledger
        try:
            jobs, bad = ended_jobs(self._query, reply)
        except CollectorError:
            ledger.accounting_works = False
            raise
        backlog = cluster.diagnostics.latest.numbers.get(("", "DBD Agent queue size"), 0)
        is_settled, ledger.accounting_works = ledger.accounting_works and backlog <= MAX_BACKLOG, True
        ledger.see_accounting(jobs, self._query.end if is_settled else 0)
        for line in bad:
            samples.bad_line(line)
        samples.add(READ_UNTIL, int(ledger.accounted_until))
