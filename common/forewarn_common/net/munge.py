"""Proving to a server who sends a request, with the MUNGE that every machine of a Slurm cluster runs."""

import hashlib
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from forewarn_common.problems import describe_error
from forewarn_common.text import shorten

SCHEME = "MUNGE"
UID_HEADER = "Munge-Uid"
"""In a refusal: the server's uid, for which a credential would be accepted."""
SLURM_CONFS = ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")
TIMEOUT = 2.0


class MungeError(Exception):
    pass


def make_credential(path: str, body: bytes, server_uid: int) -> str:
    """Return a credential for one request. Only the server's account can decode it, and only once."""
    return _run(["munge", f"--restrict-uid={server_uid}"], _digest(path, body)).decode().strip()


def sender_of(credential: str, path: str, body: bytes) -> int:
    """Return the uid that made the credential for this request."""
    decoded = _run(["unmunge", "--keys=UID"], credential.encode(errors="replace"))
    match = re.fullmatch(rb"UID:[^\n]*\((\d+)\)\n\n" + _digest(path, body), decoded)
    if match is None:
        raise MungeError("it was made for another request")
    return int(match[1])


def _digest(path: str, body: bytes) -> bytes:
    return b"forewarn " + hashlib.sha256(path.encode() + b"\n" + body).hexdigest().encode()


def _run(argv: list[str], given: bytes) -> bytes:
    try:
        done = subprocess.run([*argv, *_socket_option()], input=given, capture_output=True, timeout=TIMEOUT)
    except OSError as error:
        raise MungeError(f"cannot run {argv[0]}: {describe_error(error)}") from None
    except subprocess.TimeoutExpired:
        raise MungeError(f"munged gave no answer in {TIMEOUT:g} s") from None
    if done.returncode:
        raise MungeError(shorten(" ".join(done.stderr.decode(errors="replace").split()), 200))
    return done.stdout


def _socket_option() -> list[str]:
    """Use the munged that Slurm uses."""
    for path in filter(None, (os.environ.get("SLURM_CONF"), *SLURM_CONFS)):
        with suppress(OSError):
            text = Path(path).read_text(encoding="utf-8", errors="replace")
            found = re.search(r"(?im)^\s*AuthInfo=(?:[^\s#]*,)?(?:socket=|(?=/))([^\s,#]+)", text)
            return [f"--socket={found[1]}"] if found else []
    return []
