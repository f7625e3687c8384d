"""Stand-ins for miners, and innocent jobs that look like them, in the Slurm lab."""

import shlex
from contextlib import ExitStack, contextmanager

from tests.support import stand_ins
from tests.support.processes import program, running
from tests.support.stand_ins import PYTHON, WALLET, command, mock_pool

ALERT = "CryptoMiningSuspected"

PAGED = {"undisguised", "kernel thread"}
"""Of the other stand-ins only the port and the load show, which gives a warning."""

_SERVER = """
import socket, time
server = socket.create_server(("127.0.0.1", {port}))
client = socket.create_connection(("127.0.0.1", {port}))
while True:
    sum(range(300_000))
    time.sleep(0.1)
"""
_HPCC = """
sed '11s/^2/1/; 12s/^2/1/' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt
while mpirun --bind-to none --mca oob_tcp_if_include lo --mca ras ^slurm -np 1 hpcc; do :; done
"""


class Scene:
    """Everything ends by itself after `seconds`."""

    def __init__(self, lab, stack, seconds):
        self._lab, self._stack, self._seconds = lab, stack, seconds

    def innocents(self):
        """Start bob's jobs, and give their ids by name."""
        scripts = {
            "hpcc": _HPCC,
            "stress-ng": "stress-ng --cpu 1 --cpu-load 20",
            "sha256sum": "truncate -s 20G large; while sha256sum large; do :; done",
            "server on 8888": f"{PYTHON} -c {shlex.quote(_SERVER.format(port=8888))}",
            "own ranks on 5555": f"{PYTHON} -c {shlex.quote(_SERVER.format(port=5555))}",
            "own coordinator on 3334": f"{PYTHON} -c {shlex.quote(_SERVER.format(port=3334))}",
            "data-mining": command(self._seconds, "xmrig-paper.pdf", "ab12" * 16, duty=0.2),
            "rebuilt": "(sleep 2; rm rebuilt) & " + command(self._seconds, program="./rebuilt", duty=0.2, name="rank0"),
        }
        return {name: self._submit(name, script, "bob") for name, script in scripts.items()}

    def miners(self):
        """Start alice's stand-ins, and give their ids by name."""
        arguments = ("-o", "stratum+tcp://127.0.0.1:3333", "-u", WALLET)
        scripts = {
            "undisguised": command(self._seconds, *arguments, program="./xmrig", port=3333, duty=0.3),
            "renamed": command(self._seconds, program="./solver", port=14444, hash="scratchpad", duty=0.3),
            "throttled": command(self._seconds, port=4444, hash="scrypt", duty=0.25),
            "kernel thread": command(self._seconds, port=3333, hash="sha3", duty=0.3, name="kworker/1:2"),
        }
        return {name: self._submit("analysis", script, "alice") for name, script in scripts.items()}

    def late_miner(self):
        """Start one among bob's innocent jobs."""
        return self._submit("analysis", command(self._seconds, program="./solver", port=3333, duty=0.3), "bob")

    def on_port_443(self, asks_every, work_every):
        """Start alice's renamed stand-in, and two honest jobs that compute just as it does. Give their ids by user."""
        self._stack.enter_context(mock_pool(443))
        talks = {
            "alice": {"port": 443, "asks_every": asks_every, "work_every": work_every},
            "bob": {"port": 443, "asks_every": asks_every},  # As to a licence server.
            "carol": {},
        }
        return {
            user: self._submit("analysis", command(self._seconds, program="./solver", duty=0.1, **talk), user)
            for user, talk in talks.items()
        }

    def stray(self, log, prefix=()):
        """Start one of carol's outside any job."""
        as_carol = ["setpriv", "--reuid=carol", "--regid=carol", "--clear-groups"]
        script = command(self._seconds, program="./solver", port=14444, duty=0.4)
        argv = [*prefix, *self._lab.inside, *as_carol, "env", "-C", self._lab.folder / "work", "sh", "-c", script]
        self._stack.enter_context(running(argv, log))

    def _submit(self, name, script, user):
        bounded = f"timeout {self._seconds} sh -c {shlex.quote(script)}"
        return self._lab.submit(bounded, "--mem=500", f"--job-name={name}", user=user)


@contextmanager
def scene(lab, seconds):
    for name in ("hpcc", "stress-ng"):
        program(name)
    stand_ins.install(lab.folder / "work")
    lab.run("sh", "-c", f"for name in xmrig solver rebuilt; do install -o bob {PYTHON} $name; done")
    with ExitStack() as stack:
        for port in (3333, 4444, 14444):
            stack.enter_context(mock_pool(port))
        yield Scene(lab, stack, seconds)
