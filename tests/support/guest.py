"""The emulated host of tests/lab/vm-lab, as a context manager."""

import os
import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.processes import PATIENCE, free_port, need_memory, program
from tests.support.versions import VM_LAB, image

NODE = "vm1"

# The guest ends when pytest closes the pipes, even by dying. If it dies during the boot, echo raises SIGPIPE.
_KEEPER = """
trap : PIPE
"$0" up "$1" "$2" "$3" >&2 && echo up && read -r _
"$0" down "$2"
"""


def output_of(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == 0, f"{argv[-1]}\n{done.stdout}{done.stderr}"
    return done.stdout


class Guest:
    """The node vm1 of the cluster `vm`. The users alice, bob and monitor are in the account physics.

    /data is ext4 with quotas, and /shared is the same folder over NFS.
    """

    def __init__(self, folder):
        self.folder = folder
        self.ssh_config = f"Host {NODE}\nHostName 127.0.0.1\nPort {(folder / 'port').read_text()}"
        self.ssh_settings = {"user": "monitor", "key_file": f"{folder}/id", "known_hosts": f"{folder}/known_hosts"}

    def run(self, script, *, user="root", stdin=""):
        """Run lines of bash, which must all succeed, and give their output."""
        argv = ["bash", "-o", "pipefail", "-ec", script]
        prefix = [] if user == "root" else ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        return output_of(VM_LAB, "ssh", self.folder, "root", f"cd /tmp; {shlex.join(prefix + argv)}", input=stdin)

    def write(self, path, text):
        self.run(f"install -D -m 644 /dev/stdin {path}", stdin=text)

    def put(self, folder):
        """Mount a copy of a folder at /mnt."""
        output_of(VM_LAB, "put", self.folder, folder)

    def wait_until(self, condition):
        """Give the output of a shell command once it succeeds. `wait_for` would keep the guest's CPUs busy."""
        return self.run(
            f"until output=$({condition}); do ((SECONDS < {PATIENCE})) || {{ echo Gave up: $output; exit 1; }}\n"
            'sleep 1; done; printf %s "$output"'
        )

    @contextmanager
    def changed(self, script, *, undo):
        """Run a script, and later the one that leaves the guest as it was."""
        try:
            yield self.run(script)
        finally:
            self.run(undo)

    def submit(self, script, *options, user="alice"):
        argv = ["sbatch", "--parsable", "--output=/dev/null", *options]
        return self.run(shlex.join(argv), user=user, stdin=f"#!/bin/bash\n{script}\n").strip()

    def cancel_jobs(self):
        self.run("scancel --partition=batch")
        self.wait_until("[[ -z $(squeue -h -o %i) ]]")


@contextmanager
def booted():
    """Boot a guest, or use the one that `vm-lab up` has left running in the folder $FOREWARN_GUEST."""
    program("ssh")
    if kept := os.environ.get("FOREWARN_GUEST"):
        yield Guest(Path(kept).resolve())
        return
    program("qemu-system-x86_64")
    argv = ["sh", "-c", _KEEPER, VM_LAB, image()]
    need_memory(3500)
    folder = Path(tempfile.mkdtemp(prefix="forewarn-guest-"))
    argv += [folder, str(free_port())]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as keeper:
        assert keeper.stdout.readline() == b"up\n", f"the guest did not start; see {folder}/console.log"
        yield Guest(folder)
    shutil.rmtree(folder, ignore_errors=True)  # QEMU and ssh remove their own files as they end.
