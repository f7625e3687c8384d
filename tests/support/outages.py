"""What the tests of outages share: shorter limits, frozen processes, and servers that misbehave."""

import os
import signal
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.exposition import Scrape
from tests.support.processes import fetch, wait_for, with_constants

WITH_SHORT_LIMITS = with_constants(
    {
        "forewarn_alerting.series.prometheus.QUERY_TIMEOUT": 1.5,
        "forewarn_alerting.delivery.alertmanager.TIMEOUT": 1.5,
        "forewarn_alerting.delivery.alertmanager.RESEND_DELAY": 0.5,
        "forewarn_common.net.http.MAX_REPLY_BYTES": 4 << 20,
        "forewarn_exporter.transports.framing.MAX_REPLY_BYTES": 4 << 20,
    }
)
"""A prefix for forewarn's command. It shortens the limits that no config key sets."""


def alerter_metrics(site):
    return Scrape(fetch(f"{site.alerter_url}/metrics"))


@contextmanager
def expecting_log(process, *texts):
    """Wait, at the end of the block, until the process has logged each text since its start."""
    known = len(process.output)
    yield
    for text in texts:
        wait_for(lambda text=text: text in process.output[known:], f"the log to say {text!r}")


@contextmanager
def frozen(process):
    """Freeze a process and its descendants, such as sshd's sessions."""
    assert process.popen.poll() is None
    pids = [process.popen.pid]
    # It thaws them when its input closes, even if that is because pytest was killed.
    thawing = ["sh", "-c", "kill -CONT $(cat) 2>/dev/null"]
    with subprocess.Popen(thawing, stdin=subprocess.PIPE, bufsize=0, start_new_session=True) as thawer:
        for pid in pids:
            with suppress(OSError):
                thawer.stdin.write(b"%d\n" % pid)
                os.kill(pid, signal.SIGSTOP)
                pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        yield


@contextmanager
def answering(port, reply):
    """Send each client the chunks that `reply()` gives, whatever it asks, and hang up."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError):
                self.request.recv(1 << 16)
                for chunk in reply():
                    self.request.sendall(chunk)
                # Closing with the request half read would reset the connection.
                self.request.shutdown(socket.SHUT_WR)
                while self.request.recv(1 << 16):
                    pass

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address = daemon_threads = True

    with Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
