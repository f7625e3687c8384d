"""The real Slurm cluster of tests/lab, as a context manager."""

import ctypes
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from forewarn_alerting.jobs.importing.rows import SACCT
from tests.support.processes import REPOSITORY, lacking, need_memory, need_root, program, wait_for, with_constants
from tests.support.versions import VM_LAB, assert_release, current, image, old, params

SLURM_LAB = REPOSITORY / "tests/lab/slurm-lab"
WITH_CGROUPS = REPOSITORY / "tests/lab/with-cgroups"

ANY_CPU_IS_BUSY = with_constants(
    {"forewarn_exporter.collectors.strays.MIN_CPUS": 1e-6, "forewarn_exporter.collectors.mining.MIN_CPUS": 1e-6}
)
"""A prefix for forewarn's command, with which the exporter looks at a process however little CPU it gets."""

_CLONE_NEWNET = 0x40000000
_ENDED = "CD,F,OOM,TO"

# The lab ends when pytest closes the pipes, even by dying. If it dies during the start, echo raises SIGPIPE.
_KEEPER = """
trap : PIPE
lab=$1 dir=$2; shift 2
"$lab" up "$dir" "$@" >&2 && echo up && read -r _
"$lab" down "$dir"
"""


class Lab:
    """Nodes n1, n2 and g1. Users alice and bob in the account physics, and carol in biology."""

    def __init__(self, folder, version=old):
        self.folder, self.version = folder, version
        self.inside = [str(SLURM_LAB), "exec", str(folder)]

    def run(self, *argv):
        done = subprocess.run([*self.inside, *map(str, argv)], cwd=self.folder / "work", capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def submit(self, script, *options, user="alice"):
        """With `:` among the options, the job is heterogeneous."""
        return self.run("sbatch", "--parsable", f"--uid={user}", f"--gid={user}", "--wrap", script, *options).strip()

    def wait_for_accounting(self):
        """Wait until a query by time gives the whole record of each job that has run to its end.

        Slurm 22.05 writes a job's end at once, but its partition and eligible time up to five seconds later. A query by
        time leaves out a job with no eligible time, and one that became eligible in the current second.
        """
        ended = set(self.run("squeue", "-h", "-t", _ENDED, "-o", "%A").split())
        span = "-S", "now-1day", "-E", "now", "-s", _ENDED

        def are_whole():
            rows = (line.split("|") for line in self.run("sacct", "-anXP", *span, "-o", "JobIDRaw,Partition").split())
            return ended <= {job_id for job_id, partition in rows if partition}

        wait_for(are_whole, "the jobs to be accounted")

    def history(self):
        """Run the sacct command of the manual."""
        self.wait_for_accounting()
        return self.run("sh", "-c", SACCT)

    def state(self, job_id):
        return self.run("squeue", "-h", "-t", "all", "-j", job_id, "-o", "%T").strip()

    def wait_for_state(self, job_id, state):
        wait_for(lambda: self.state(job_id) == state, f"job {job_id} to be {state}")

    @contextmanager
    def configured(self, *lines):
        """Add these lines to slurm.conf for a while."""
        conf = self.folder / "slurm.conf"
        original = conf.read_text()
        try:
            conf.write_text(original + "".join(f"{line}\n" for line in lines))
            self.run("scontrol", "reconfigure")
            yield
        finally:
            conf.write_text(original)
            self.run("scontrol", "reconfigure")

    def reset(self):
        self.run("sh", "-c", "squeue -h -o %F | sort -u | xargs -r scancel")
        self.run(
            "sh", "-c", "sinfo -h -N -t drain,down -o %N | sort -u | xargs -rI@ scontrol update node=@ state=resume"
        )
        wait_for(lambda: not self.run("squeue", "-h", "-o", "%i"), "an empty queue")


@contextmanager
def slurm_lab(*options, cgroups=True, version=old):
    """Start the lab, and move this thread into its network, where servers started meanwhile then listen."""
    need_root()
    need_memory(2048)
    for name in ("slurmctld", "slurmd", "slurmdbd", "munged", "mariadbd", "ip"):
        program(name)
    if cgroups and not Path("/sys/fs/cgroup/memory/memory.stat").exists():
        lacking("needs cgroup v1, which Slurm uses in the lab")
    prefix = [VM_LAB, "with", image()] if version is current else []
    folder = Path(tempfile.mkdtemp(prefix="forewarn-lab-"))
    argv = [*prefix, *([WITH_CGROUPS] if cgroups else []), "sh", "-c", _KEEPER, "sh", SLURM_LAB, folder, *options]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as keeper:
        assert keeper.stdout.readline() == b"up\n", f"the lab did not start; see {folder}/log"
        lab = Lab(folder, version)
        if version is current:  # The virtual environment may have been made from the host's python3.
            lab.run("mount", "--bind", Path("/usr/bin/python3").resolve(), "/usr/bin/python3")
        assert_release("slurm", version, lab.run("sinfo", "-h", "-o", "%v"))
        with network_of((folder / "pid").read_text().strip()):
            yield lab
    shutil.rmtree(folder)


def on_slurm(*versions):
    """Give a mark that runs tests with the fixture `running_lab` in each of these versions."""
    return pytest.mark.parametrize("running_lab", params("slurm", versions), indirect=True)


@contextmanager
def network_of(pid):
    def enter(namespace):
        assert ctypes.CDLL(None).setns(namespace.fileno(), _CLONE_NEWNET) == 0

    with Path("/proc/thread-self/ns/net").open() as own, Path(f"/proc/{pid}/ns/net").open() as other:
        enter(other)
        try:
            yield
        finally:
            enter(own)


def as_user(lab, user):
    """Give a command that runs forewarn inside the lab with no privileges.

    Python and the checkout may be in a folder that only root can enter, so they are mounted somewhere else.
    """
    places = {"python": sys.base_prefix, "packages": sysconfig.get_path("purelib"), "checkout": REPOSITORY}
    view = lab.folder / "view"
    if not view.exists():
        for name, source in places.items():
            (view / name).mkdir(parents=True)
            lab.run("mount", "--bind", source, view / name)
    paths = [f"{view}/checkout/{name}" for name in ("common", "exporter", "alerting", "insights", "cli")] + [
        f"{view}/packages"
    ]
    variables = [f"PYTHONHOME={view}/python", f"PYTHONPATH={':'.join(paths)}", f"LD_LIBRARY_PATH={view}/python/lib"]
    python = view / "python" / Path(sys.executable).resolve().relative_to(Path(sys.base_prefix).resolve())
    dropping = [
        "setpriv",
        f"--reuid={user}",
        f"--regid={user}",
        "--clear-groups",
        "env",
        "-C",
        "/",
        "HOME=/nonexistent",
    ]
    return [*lab.inside, *dropping, *variables, python, "-m", "forewarn"]
