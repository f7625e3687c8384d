"""What the benchmarks share: reading CPU and memory from /proc, starting the exporter, and reporting."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.support.processes import FOREWARN, fetch, free_port, running, wait_for

TICKS = os.sysconf("SC_CLK_TCK")
# A child's peak memory starts at its parent's, so the parent must be a small process, which this one is not.
MEASURING = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)
"""


def own_cpu(pid):
    """Seconds of CPU that a process's own threads have used."""
    return _cpu_at(pid, 11)


def children_cpu(pid):
    """The same for its children that have ended."""
    return _cpu_at(pid, 13)


def _cpu_at(pid, field):
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[field : field + 2]
    return (int(user) + int(system)) / TICKS


def peak_resident_bytes(pid):
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0])


def cost_of(*argv):
    """Give a program's CPU seconds and its peak megabytes."""
    return tuple(map(float, subprocess.check_output([sys.executable, "-c", MEASURING, *argv]).split()))


class CpuAccount:
    """A cgroup that counts all the CPU time of a program and its descendants, to the nanosecond."""

    def __init__(self, name):
        self._folder = Path("/sys/fs/cgroup/cpuacct", f"forewarn-benchmark-{os.getpid()}-{name}")
        self.prefix = ["sh", "-c", f'echo $$ >{self._folder}/cgroup.procs && exec "$@"', "sh"]

    def __enter__(self):
        self._folder.mkdir()
        return self

    def __exit__(self, *_):
        wait_for(lambda: self._folder.rmdir() is None, "the cgroup to empty")

    def seconds(self):
        return int((self._folder / "cpuacct.usage").read_text()) / 1e9


@contextmanager
def scratch_folder():
    with tempfile.TemporaryDirectory(prefix="forewarn-benchmark-") as name:
        yield Path(name)


@contextmanager
def exporter(folder, settings, env=None):
    """Run `forewarn exporter`, and yield its process id and URL."""
    address = f"127.0.0.1:{free_port()}"
    (folder / "config.yml").write_text(yaml.safe_dump({"exporter": {"listen": address, **settings}}))
    with running(
        [FOREWARN, "exporter", "--config", folder / "config.yml"], folder / "exporter.log", env=env
    ) as process:
        wait_for(lambda: fetch(f"http://{address}/-/ready"), "the exporter")
        yield process.popen.pid, f"http://{address}"
        process.stop(15)


def report(what, value, unit="", at_most=None):
    verdict = "" if at_most is None else f"  (target {at_most:g}: {'met' if value <= at_most else 'MISSED'})"
    print(f"{what:<66} {value:>9.2f} {unit}{verdict}", flush=True)
    return at_most is None or value <= at_most
