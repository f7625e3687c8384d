"""Asking the alerter for a hint, within a strict deadline, and the JSON that is exchanged."""

import base64
import json
import queue
import threading
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, unquote_to_bytes, urlsplit

from forewarn_alerting.hint.request import Request
from forewarn_alerting.models.job_risk.estimate import Estimate, Hint, Sizing
from forewarn_common.accounts import uid_of
from forewarn_common.net import munge
from forewarn_common.problems import BadValueError, describe_error
from forewarn_common.text import redact, shorten

DEADLINE = 2.0
_MAX_REPLY_BYTES = 64 << 10

PATH = "/api/v1/hint"

_TEXTS = ("user", "account", "partition", "qos", "name", "array_tasks")
_NUMBERS = ("time_limit", "gpus", "requested_cpus", "requested_memory_bytes", "requested_nodes")
_MAX_NUMBER = 1e12


class NoHintError(Exception):
    pass


class _Reply(NamedTuple):
    status: int
    body: bytes
    munge_uid: str


def parse_server(text: str) -> SplitResult:
    try:
        url = urlsplit(text.strip())
        # With an `@` after the host, half a password would be taken for the host.
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and "@" not in "".join(url[2:]):
            return url
    except ValueError:
        pass
    raise BadValueError("not an HTTP URL", "write it like `http://127.0.0.1:10191`, and percent-encode a password")


def ask(url: SplitResult, request: Request, deadline: float = DEADLINE) -> Hint:
    results: queue.SimpleQueue[Hint | Exception] = queue.SimpleQueue()

    def work() -> None:
        try:
            reply = _exchange(url, encode_question(request), deadline)
            results.put(decode_hint(reply.body) if reply.status == 200 else NoHintError(_refusal(reply)))
        except Exception as error:  # Whatever it is, the submission goes on.
            results.put(error)

    # A socket's timeout covers neither the name look-up nor a reply that trickles in. A thread can be left behind.
    threading.Thread(target=work, daemon=True).start()
    try:
        result = results.get(timeout=deadline)
    except queue.Empty:
        result = TimeoutError()
    if isinstance(result, Hint):
        return result
    cause = "the reply is not HTTP, or is cut short" if isinstance(result, HTTPException) else describe_error(result)
    cause = shorten(redact(" ".join(cause.split()), [unquote(url.password or "")]), 400)
    raise NoHintError(f"no hint from {url.scheme}://{url.netloc.rpartition('@')[2]}: {cause}")


def _exchange(url: SplitResult, body: bytes, timeout: float) -> _Reply:
    """Post the question, with the URL's login if it has one, or else with MUNGE if the alerter asks for that."""
    if url.username is not None:
        login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
        return _post(url, body, timeout, {"Authorization": f"Basic {base64.b64encode(login).decode()}"})
    reply = _post(url, body, timeout, {})
    if reply.status not in (401, 403) or not reply.munge_uid.isdecimal():
        return reply
    if int(reply.munge_uid) == uid_of("slurm"):
        # An impostor could pass that credential on to Slurm's daemons, in this user's name.
        raise NoHintError("it asks for a MUNGE credential for Slurm's account; give forewarn an account of its own")
    try:
        credential = munge.make_credential(PATH, body, int(reply.munge_uid))
    except munge.MungeError as error:
        raise NoHintError(f"{_refusal(reply).rstrip('.')}. Or mend MUNGE: {error}") from None
    return _post(url, body, timeout, {"Authorization": f"{munge.SCHEME} {credential}"})


def _post(url: SplitResult, body: bytes, timeout: float, headers: dict[str, str]) -> _Reply:
    kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
    with closing(kind(url.hostname or "", url.port or kind.default_port, timeout=timeout)) as connection:
        connection.request("POST", url.path.rstrip("/") + PATH, body, {"Content-Type": "application/json"} | headers)
        with connection.getresponse() as response:
            return _Reply(response.status, response.read(_MAX_REPLY_BYTES), response.getheader(munge.UID_HEADER, ""))


def _refusal(reply: _Reply) -> str:
    if reply.status == 401:
        return "HTTP 401: put a valid `user:password@` in the URL"
    try:
        cause = json.loads(reply.body)["error"]
    except (ValueError, LookupError, TypeError, RecursionError):
        cause = reply.body.decode(errors="replace").strip()
    return f"HTTP {reply.status}: {cause}"


def encode_question(request: Request) -> bytes:
    cluster, job, memory_option = request
    texts = {"cluster": cluster, "memory_option": memory_option} | {name: getattr(job, name) for name in _TEXTS}
    # An argument may hold bytes that are not UTF-8, which JSON cannot carry.
    texts = {name: text.encode(errors="surrogateescape").decode(errors="replace") for name, text in texts.items()}
    return json.dumps(texts | {name: getattr(job, name) for name in _NUMBERS}).encode()


def encode_hint(hint: Hint) -> str:
    reply = hint.estimate._asdict() | hint.sizing._asdict()
    return json.dumps(reply, default=lambda number: number.item())  # numpy's numbers.


def decode_hint(body: bytes) -> Hint:
    """Raise ValueError for anything but a hint. Keys that a later alerter adds are ignored."""
    try:
        reply = json.loads(body)
    except (ValueError, RecursionError):
        reply = None
    match reply:
        case {
            "risk": risk,
            "outcome": str(outcome),
            "reasons": [*reasons],
            "similar": int(similar),
            "similar_failed": int(failed),
            "run_time": [short, usual, long],
            "at_limit": at_limit,
        } if (
            _are_within(1, risk, at_limit)
            and _are_within(_MAX_NUMBER, similar, short, usual, long)
            and _are_within(similar, failed)
            and all(isinstance(reason, str) for reason in reasons)
            and (sizing := _sizing_in(reply))
        ):
            estimate = Estimate(risk, outcome, tuple(reasons), similar, failed, (short, usual, long), at_limit)
            return Hint(estimate._replace(continues_chain=reply.get("continues_chain") is True), sizing)
    raise ValueError("the reply is not a hint")


def _sizing_in(reply: dict[str, object]) -> Sizing | None:
    match [reply.get(name, default) for name, default in Sizing._field_defaults.items()]:
        case [str(used), str(warning), [*lines], int() | None as memory, int() | None as seconds]:
            return Sizing(used, warning, tuple(map(str, lines)), memory, seconds)
    return None


def _are_within(limit: float, *numbers: object) -> bool:
    return all(isinstance(number, int | float) and 0 <= number <= limit for number in numbers)
