"""Fair share and `GrpTRESMins` of each association, from `sshare`. An account's own series have no `user`."""

import re

from forewarn_common.slurm.values import parse_number
from forewarn_exporter.api import Collector, Command, NotApplicableError, Reply, Request, Samples, gauge, output_of

_LABELS = ("account", "user", "partition")
FACTOR = gauge("hpc_slurm_fair_share_factor", "The fair-share factor, from 0 to 1.", *_LABELS)
LEVEL = gauge(
    "hpc_slurm_fair_share_level",
    "LevelFS from sshare: shares divided by usage, among siblings. Infinite with no usage.",
    *_LABELS,
)
SHARES = gauge("hpc_slurm_fair_share_shares_ratio", "The association's normalised shares (NormShares).", *_LABELS)
USAGE = gauge("hpc_slurm_fair_share_usage_ratio", "The association's effective usage (EffectvUsage).", *_LABELS)
ALLOWED = gauge("hpc_slurm_allocation_limit_seconds", "Its GrpTRESMins, if it has any.", *_LABELS, "tres")
SPENT = gauge("hpc_slurm_allocation_used_seconds", "What counts against that (GrpTRESRaw).", *_LABELS, "tres")

_FORMAT = "Account,User,Partition,NormShares,EffectvUsage,FairShare,LevelFS,GrpTRESMins,GrpTRESRaw"
_COMMAND = Command(("sshare", "-a", "-P", "-m", "-o", _FORMAT))
_COLUMNS = {"FairShare": FACTOR, "LevelFS": LEVEL, "NormShares": SHARES, "EffectvUsage": USAGE}


class SlurmFairShareCollector(Collector):
    name = "slurm_fair_share"
    scope = "slurm_slow"

    def request(self) -> Request:
        return Request(commands=(_COMMAND,))

    def collect(self, reply: Reply, samples: Samples) -> None:
        if re.search("not running a supported|priority/basic", reply.commands[_COMMAND].stderr):
            raise NotApplicableError("Slurm does not use fair share")
        header, *lines = output_of(reply, _COMMAND).splitlines() or [""]
        if not lines:
            raise NotApplicableError("Slurm does not use fair share")
        by_account = {}
        for line in lines:
            try:
                row = dict(zip(header.split("|"), line.split("|"), strict=True))
                labels = row["Account"].strip(), row["User"], row.get("Partition", "")
                numbers = {
                    metric: parse_number(row.get(key, "").replace("parent", "")) for key, metric in _COLUMNS.items()
                }
                allowed, spent = (_tres_seconds(row.get(key, "")) for key in ("GrpTRESMins", "GrpTRESRaw"))
            except (KeyError, ValueError):
                samples.bad_line(line)
                continue
            for metric, number in numbers.items():
                samples.add(metric, number, *labels)
            for tres, seconds in allowed.items():
                samples.add(ALLOWED, seconds, *labels, tres)
                samples.add(SPENT, spent.get(tres), *labels, tres)
            if not row["User"] and (factor := numbers[FACTOR]) is not None:
                by_account[labels[0]] = factor
        self.context.cluster.fair_shares = by_account


def _tres_seconds(minutes: str) -> dict[str, int]:
    return {tres: 60 * int(count) for tres, count in (entry.split("=") for entry in minutes.split(",") if entry)}
