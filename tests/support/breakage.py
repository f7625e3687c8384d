"""Ways to break what one alerter stands on: its disk, its store and its clock."""

import ctypes
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import yaml

from tests.support.processes import fetch, free_port, lacking, need_root, program, running, wait_for

PAGE = 4096

_CLONE_NEWNS = 0x20000

_WITH_A_CLOCK = """
import pathlib, runpy, sys, time
offset, real, sys.argv = pathlib.Path(sys.argv[1]), time.time, sys.argv[2:]
time.time = lambda: real() + float(offset.read_text())
runpy.run_path(sys.argv[0], run_name="__main__")
"""


class OwnClock:
    """A wall clock for the one Python program that is started behind `prefix`."""

    def __init__(self, folder):
        self._path = folder / "clock-offset"
        self.prefix = [sys.executable, "-P", "-c", _WITH_A_CLOCK, self._path]
        self.set(0)

    def set(self, offset):
        (new := self._path.with_suffix(".new")).write_text(str(offset))
        new.replace(self._path)


class SmallDisk:
    def __init__(self, folder):
        self.folder, self._filler = folder, folder / "filler"

    def fill(self, leaving=0):
        with self._filler.open("ab", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(PAGE))
        os.truncate(self._filler, self._filler.stat().st_size - leaving)

    def free(self):
        self._filler.unlink()

    @contextmanager
    def read_only(self):
        """As after a disk error. Files that are open stay so, which a remount would refuse."""
        subprocess.run([program("mount"), "--bind", "-o", "ro", self.folder, self.folder], check=True)
        try:
            yield
        finally:
            subprocess.run([program("umount"), "--lazy", self.folder], check=True)


def _leave_the_hosts_mounts():
    """Move this thread, for good, to a mount namespace that sees the host's mounts but never adds to them."""
    if ctypes.CDLL(None).unshare(_CLONE_NEWNS) or subprocess.run([program("mount"), "--make-rslave", "/"]).returncode:
        lacking("cannot make a mount namespace")


@contextmanager
def small_disk(folder, size):
    """Only this thread, and what it starts from now on, sees the disk."""
    need_root()
    _leave_the_hosts_mounts()
    folder.mkdir()
    if subprocess.run([program("mount"), "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder]).returncode:
        lacking("cannot mount a tmpfs")
    try:
        yield SmallDisk(folder)
    finally:
        subprocess.run([program("umount"), "--lazy", folder], check=True)


def query(path, sql):
    """Read a store and leave its -wal as it is."""
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        return database.execute(sql).fetchall()


def overwrite_page(path, number):
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), b"\xa5" * PAGE, (number - 1) * PAGE)


def damage_table(path, table):
    """For a store that no alerter has open."""
    with closing(sqlite3.connect(path)) as database:
        (root,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
    overwrite_page(path, root)


def descendants(pid):
    found = []
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def signal_descendant(pid, number):
    """Signal a process whose id was looked up, once it is known to be one that this process started."""
    assert pid in descendants(os.getpid()), f"process {pid} is not ours"
    os.kill(pid, number)


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def trainers(pid):
    """Give the training processes that an alerter has started."""
    return [child for child in descendants(pid) if b".models.train" in Path(f"/proc/{child}/cmdline").read_bytes()]


@contextmanager
def flood_alertmanager(folder, hook):
    """Yield the URL and process of an Alertmanager that calls the webhook for every alert but `Flood`."""
    address = f"127.0.0.1:{free_port()}"
    route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    flood = {"matchers": ["alertname=Flood"], "receiver": "none", "group_by": ["alertname"], "group_interval": "1m"}
    receivers = [{"name": "hook", "webhook_configs": [{"url": hook.url}]}, {"name": "none"}]
    (config := folder / "alertmanager.yml").write_text(
        yaml.safe_dump({"route": route | {"routes": [flood]}, "receivers": receivers})
    )
    argv = [program("prometheus-alertmanager", "alertmanager"), f"--config.file={config}", "--cluster.listen-address="]
    argv += [f"--storage.path={folder}/alertmanager", f"--web.listen-address={address}"]
    with running(argv, folder / "alertmanager.log") as process:
        wait_for(lambda: fetch(f"http://{address}/-/ready"), "Alertmanager")
        yield f"http://{address}", process
