"""Stand-ins for miners, and a mock pool. They hash a counter, earn nothing, end by themselves and use only loopback.

Jobs run this file with the system's Python. Its settings are in $STAND_IN, which leaves the command line free.
"""

import hashlib
import itertools
import json
import os
import shlex
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

PYTHON = "/usr/bin/python3"
SCRIPT = "input.dat"
MAX_SECONDS = 900
# Shaped like a Monero address, but with no valid checksum.
WALLET = "4A" + ("NotAnyAddress" * 8)[:93]


def plain(name):
    def rounds(_):
        for nonce in itertools.count(step=200):
            yield [hashlib.new(name, hashlib.new(name, b"%80d" % (nonce + i)).digest()).digest() for i in range(200)]

    return rounds


def scrypt(mib):
    """Takes its memory anew for each hash."""
    for nonce in itertools.count():
        yield hashlib.scrypt(b"%d" % nonce, salt=b"", n=1024 * mib, r=8, p=1, maxmem=(2 * mib + 1) << 20)


def scratchpad(mib):
    """Each hash decides which part of a large buffer the next one reads and overwrites."""
    pad, digest = bytearray(b"x") * (mib << 20), bytes(64)
    while True:
        for _ in range(200):
            at = int.from_bytes(digest[:8], "little") % (len(pad) - 1024)
            pad[at : at + 64] = digest = hashlib.blake2b(digest + pad[at : at + 1024]).digest()
        yield digest


def piped(_):
    """Starts a program for each hash, as a shell script would."""
    for nonce in itertools.count():
        yield subprocess.run(["sha256sum"], input=b"%d" % nonce + bytes(1 << 20), capture_output=True).stdout


HASHES = {"sha256": plain("sha256"), "sha3": plain("sha3_256"), "scrypt": scrypt, "scratchpad": scratchpad}
HASHES |= {"piped": piped}


def work(seconds, hash="sha256", mib=16, duty=1.0, period=0.1, workers=1, port=None, name=None, **talk):
    """Hash for the share `duty` of each `period`. `talk` is for `converse`."""
    if name:
        Path("/proc/self/comm").write_text(name)
    pool = socket.create_connection(("127.0.0.1", port)) if port else None
    if all(os.fork() for _ in range(workers - 1)) and pool:
        threading.Thread(target=converse, args=(pool,), kwargs=talk, daemon=True).start()
    signal.alarm(MAX_SECONDS)
    rounds, end = HASHES[hash](mib), time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        while time.monotonic() - began < duty * period:
            next(rounds)
        time.sleep((time.monotonic() - began) * (1 / duty - 1) if duty else period)


def converse(server, asks_every=2, work_every=None):
    """Send a short request now and then. With `work_every`, first have the server send new work that often."""
    if work_every:
        server.sendall(b'{"work_every": %f}\n' % work_every)
    while True:
        server.sendall(b'{"method": "submit"}\n')
        time.sleep(asks_every)
        server.recv(1 << 16)


def install(folder):
    """Put this file where the lab's users can read it."""
    (folder / SCRIPT).write_bytes(Path(__file__).read_bytes())


def command(seconds, *arguments, program=PYTHON, **settings):
    """Give a shell command, for the folder that `install` was given."""
    variable = shlex.quote(json.dumps({"seconds": seconds, **settings}))
    return f"STAND_IN={variable} {program} {shlex.join([SCRIPT, *arguments])}"


class _Pool(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True


class _Shares(socketserver.StreamRequestHandler):
    def handle(self):
        has_ended = threading.Event()
        with suppress(ConnectionError):
            for line in self.rfile:
                if interval := json.loads(line).get("work_every"):
                    threading.Thread(target=self._send_work, args=(interval, has_ended), daemon=True).start()
                self.wfile.write(b'{"result": "%s"}\n' % (b"ok" * 40))
        has_ended.set()

    def _send_work(self, interval, has_ended):
        with suppress(OSError):
            while not has_ended.wait(interval):
                self.request.sendall(b'{"method": "job", "blob": "%s"}\n' % (b"00" * 150))


@contextmanager
def mock_pool(port=0):
    """Answer every request, send work to a client that wants it, and yield the port."""
    with _Pool(("127.0.0.1", port), _Shares) as pool:
        threading.Thread(target=pool.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield pool.server_address[1]
        finally:
            pool.shutdown()


if __name__ == "__main__":
    work(**json.loads(os.environ.get("STAND_IN") or sys.exit(__doc__)))
