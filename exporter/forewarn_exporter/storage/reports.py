"""Reading a quota report that a site's cron job writes."""

from base64 import b64decode
from pathlib import PurePosixPath

from forewarn_common.durations import format_duration
from forewarn_common.files import decode_text
from forewarn_common.problems import LineError
from forewarn_common.transport import Command, Reply, Request
from forewarn_exporter.storage.base import Requests, StorageError, answer_to
from forewarn_exporter.storage.formats import parse_report
from forewarn_exporter.storage.quota import Quota

MAX_BYTES = 32 << 20

_NOW = Command(("date", "+%s"))
_FORMATS = "write it with `repquota`, `lfs quota` without -q, or `mmrepquota -Y`"


class ReportReader:
    """It fetches and parses the report only when that has changed."""

    def __init__(self, path: str, max_age: float) -> None:
        self._path, self._max_age = path, max_age
        self._stat = Command(("stat", "-L", "-c", "%s %Y %y %F", f".{path}"))
        self._read = Command(("base64", f".{path}"))
        self._version = ""
        self._unparsed: str | None = None
        self._listed: list[Quota] = []
        self._cut_off: list[Quota] = []
        self._fault: StorageError | None = None

    def request(self) -> Request:
        return Request(commands=(self._stat, _NOW))

    def follow_up(self, reply: Reply) -> Requests:
        version = answer_to(reply, self._stat, self._path)
        size, written = map(int, version.split()[:2])
        if "regular" not in version:
            raise StorageError("unknown", "it is not a file; list a folder under `folders`")
        if size > MAX_BYTES:
            raise StorageError("oversized", f"it is larger than the limit of {MAX_BYTES >> 20} MiB; split it")
        if int(answer_to(reply, _NOW, "date")) - written > self._max_age:
            age = format_duration(self._max_age)
            raise StorageError("stale", f"it is stale, as it was last written over {age} ago; check its cron job")
        if version != self._version:
            self._unparsed = answer_to((yield Request(commands=(self._read,))), self._read, self._path)
            self._version = version

    def result(self) -> tuple[list[Quota], StorageError | None]:
        if self._unparsed is not None:
            encoded, self._unparsed, before = self._unparsed, None, self._listed + self._cut_off
            quotas, self._fault = self._parse(b64decode(encoded))
            keys = [quota.key for quota in quotas]
            # No format has a last line, so a report that lacks the end of the last one may be half-written.
            is_cut = keys == [quota.key for quota in before[: len(keys)]]
            is_confirmed = len(quotas) == len(self._listed) and not self._fault
            self._cut_off = before[len(keys) :] if is_cut and not is_confirmed else []
            self._listed = quotas
        return self._listed + [quota.without_usage() for quota in self._cut_off], self._fault

    def _parse(self, raw: bytes) -> tuple[list[Quota], StorageError | None]:
        try:
            text = decode_text(raw, or_latin_1=True)
        except LineError:
            text = "?"
        report = parse_report(text, PurePosixPath(self._path).stem)
        if report is None and text.strip():
            return [], StorageError("unknown", f"it is in no known format; {_FORMATS}")
        if report and report.bad_lines:
            cause = f"line {report.bad_lines[0]} is cut short or damaged; check the cron job that writes it"
            return report.quotas, StorageError("incomplete", cause)
        if not text.strip():
            return [], StorageError("incomplete", "it is empty; check the cron job that writes it")
        return report.quotas if report else [], None
