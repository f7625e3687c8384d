"""Events on quotas, Lustre's targets and allocations."""

from base64 import b64encode
from typing import Literal

from drills.cluster import Answer, Cluster
from drills.events.base import Event, OnNodes
from forewarn_common.config.schema import Duration
from forewarn_common.durations import format_duration
from forewarn_common.transport import CommandResult

_LIMIT = 10**9
_HEADER = (
    "{},BlockStatus,FileStatus,BlockUsed,BlockSoftLimit,BlockHardLimit,BlockGrace,"
    "FileUsed,FileSoftLimit,FileHardLimit,FileGrace\n"
)


class QuotaReport(OnNodes):
    what: Literal["quota report"]
    kind: Literal["user", "group", "project"]
    percents: dict[str, float]
    age: Duration = 0
    percent_an_hour: float = 0
    """If the first quota grows, the report is written again every five minutes."""

    def _text(self, hours: float) -> bytes:
        percents = dict(self.percents)
        percents[next(iter(percents))] += hours * self.percent_an_hour
        rows = (f"{name},ok,ok,{int(_LIMIT * p / 100)},0,{_LIMIT},,1,0,0,\n" for name, p in percents.items())
        return (_HEADER.format(self.kind.title()) + "".join(rows)).encode()

    def happen(self, cluster: Cluster) -> None:
        start = cluster.now

        def answer_with_report(answer: Answer, now: float) -> None:
            later = (now - start) // 300 * 300 if self.percent_an_hour else 0
            text, written = self._text(later / 3600), int(start + later - self.age)
            for command in answer.commands:
                match command.argv:
                    case ("stat", "-L", *_):
                        answer.commands[command] = CommandResult(0, f"{len(text)} {written} regular file\n")
                    case ("date", "+%s"):
                        answer.commands[command] = CommandResult(0, f"{now:.0f}\n")
                    case ("base64", _):
                        answer.commands[command] = CommandResult(0, b64encode(text).decode())

        self.give(cluster, answer_with_report)

    def words(self) -> str:
        quotas = " and ".join(f"{name} at {percent:g}%" for name, percent in self.percents.items())
        age = f", and is {format_duration(self.age)} old" if self.age else ""
        growth = f", and the first grows by {self.percent_an_hour:g}% an hour" if self.percent_an_hour else ""
        return f"a report of {self.kind} quotas has {quotas}{age}{growth}"


class LustreTargets(OnNodes):
    what: Literal["Lustre targets"]
    percents: tuple[int, ...]
    degraded: int | None = None

    def happen(self, cluster: Cluster) -> None:
        def table(percents: tuple[int, ...]) -> str:
            rows = [
                f"work-OST{n:04x}_UUID 100 {p} {100 - p} {p}% /work[OST:{n}] {'D' if n == self.degraded else ''}\n"
                for n, p in enumerate(percents)
            ]
            size, used = 100 * len(percents), sum(percents)
            return "".join(rows) + f"\nfilesystem_summary: {size} {used} {size - used} {100 * used // size}% /work\n"

        def answer_lfs(answer: Answer, _: float) -> None:
            for command in (command for command in answer.commands if command.argv[0] == "lfs"):
                percents = (10,) * len(self.percents) if "-i" in command.argv else self.percents
                answer.commands[command] = CommandResult(0, table(percents))

        self.give(cluster, answer_lfs)

    def words(self) -> str:
        degraded = "" if self.degraded is None else f", and OST{self.degraded:04x} is degraded"
        return f"Lustre's targets are {', '.join(f'{percent}%' for percent in self.percents)} full{degraded}"


class AllocationUsed(Event):
    what: Literal["allocation used"]
    account: str
    percent: int

    def happen(self, cluster: Cluster) -> None:
        text = f"Account|User|GrpTRESMins|GrpTRESRaw\n {self.account}||cpu=100000|cpu={1000 * self.percent},mem=0\n"

        def answer_sshare(answer: Answer, _: float) -> None:
            answer.commands.update({each: CommandResult(0, text) for each in answer.commands if "sshare" in each.argv})

        cluster.slurm_quirks[type(self).__name__] = answer_sshare

    def words(self) -> str:
        return f"the account {self.account} has used {self.percent}% of its CPU minutes"
