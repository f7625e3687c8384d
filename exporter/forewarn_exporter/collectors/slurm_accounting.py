"""The jobs that have ended, from `sacct`, for the event feed. Without it, `squeue` still tells of most."""

import time
from contextlib import suppress

from forewarn_common.jobs import Job
from forewarn_common.transport import Reply, Request
from forewarn_exporter.collectors.base import Collector, Context
from forewarn_exporter.metrics import gauge
from forewarn_exporter.replies import CollectorError, NotApplicableError, output_of
from forewarn_exporter.samples import Samples
from forewarn_exporter.slurm.accounting import EndedJobsQuery, SacctQuery, Span

READ_UNTIL = gauge("hpc_slurm_accounting_timestamp_seconds", "The time up to which ended jobs have been read.")

# A record reaches the database some time after its job has ended.
OVERLAP = 120


def ended_jobs(query: SacctQuery, reply: Reply) -> tuple[list[Job], list[str]]:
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
        self._span, self._answered = Span(), True
        self._query = EndedJobsQuery(0, 0)
        self._lookups: list[SacctQuery] = []

    def request(self) -> Request:
        ledger = self.context.cluster.ledger
        self._span.adapt(answered=self._answered)
        self._answered = False
        self._query = EndedJobsQuery(ledger.accounted_until - OVERLAP, time.time() + 1, self._span.seconds)
        if not self._lookups and (job_ids := ledger.take_unaccounted(self._query.start)):
            self._lookups = [SacctQuery("-j", ",".join(map(str, job_ids)))]
        return Request(commands=tuple(query.command for query in (self._query, *self._lookups)))

    def collect(self, reply: Reply, samples: Samples) -> None:
        cluster, ledger = self.context.cluster, self.context.cluster.ledger
        try:
            jobs, bad = ended_jobs(self._query, reply)
        except CollectorError:
            ledger.accounting_works_since = None
            raise
        self._answered, ledger.accounting_works_since = True, ledger.accounting_works_since or reply.received_at
        with suppress(CollectorError):
            jobs += ended_jobs(self._lookups.pop(), reply)[0] if self._lookups else []
        ledger.see_accounting(jobs, self._query.end if cluster.is_accounting_current(reply.sent_at) else 0)
        samples.bad_line(*bad)
        samples.add(READ_UNTIL, int(ledger.accounted_until))
