"""A real sshd on loopback."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.processes import Process, free_port, program, running, wait_for

FAULTY_LOGIN = """
case $(cat "$HOME/fault") in
cut) sh | { head -c 60; kill $$; } ;;
endless) exec yes ;;
*) exec sh ;;
esac
"""
"""A ForceCommand whose replies are as the file `fault` says."""

# As root, sshd needs this folder, which a host has only once its own sshd has run.
_WITH_OWN_RUN = 'mount -t tmpfs -o mode=755 tmpfs /run && mkdir -m 755 /run/sshd && exec "$@"'


@dataclass
class Sshd:
    port: int
    key_file: Path
    known_hosts: Path
    process: Process

    @property
    def host(self):
        return f"127.0.0.1:{self.port}"

    @property
    def settings(self):
        return {"key_file": str(self.key_file), "known_hosts": str(self.known_hosts)}

    def logins(self):
        return self.process.output.count("Accepted publickey")

    def drop_connections(self):
        """End the sessions, which sshd puts outside its own process group."""
        if self.process.popen.returncode is not None:
            return
        pid = self.process.popen.pid
        with suppress(OSError):
            for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                os.kill(int(child), signal.SIGTERM)


def make_key(path):
    if not path.exists():
        subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


@contextmanager
def sshd(folder, *, port=None, environment=None, names=("127.0.0.1",), prefix=(), options=()):
    """`prefix` is a command that runs sshd somewhere else, such as inside the lab."""
    port = port or free_port()
    folder.mkdir(exist_ok=True)
    if os.geteuid() == 0 and not Path("/run/sshd").is_dir():
        prefix = [*prefix, program("unshare"), "--mount", "sh", "-c", _WITH_OWN_RUN, "sh"]
    (folder / "authorized_keys").write_text(make_key(folder / "id"))
    patterns = ",".join(name if port == 22 else f"[{name}]:{port}" for name in names)
    (folder / "known_hosts").write_text(f"{patterns} {make_key(folder / 'host')}")
    # An empty home keeps the account's own login files out of the test.
    variables = {"HOME": folder, **(environment or {})}
    settings = [
        *options,
        f"ListenAddress=127.0.0.1:{port}",
        f"AuthorizedKeysFile={folder}/authorized_keys",
        "AuthenticationMethods=publickey",
        "PidFile=none",
        "StrictModes=no",
        "LogLevel=VERBOSE",
        "SetEnv=" + " ".join(f"{name}={value}" for name, value in variables.items()),
    ]
    argv = [*prefix, program("sshd"), "-D", "-e", "-f", "/dev/null", "-h", folder / "host"]
    with running(argv + [f"-o{setting}" for setting in settings], folder / "sshd.log") as process:
        wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() is None, "sshd")
        server = Sshd(port, folder / "id", folder / "known_hosts", process)
        try:
            yield server
        finally:
            server.drop_connections()
