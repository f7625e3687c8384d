"""What the tests of outages share: shorter limits, frozen processes, and servers that misbehave."""

import os
import signal
import socket
import socketserver
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.exposition import Scrape
from tests.support.processes import fetch, wait_for

_SHORT_LIMITS = """
import sys
from forewarn.main import main
from forewarn_alerting.delivery import alertmanager
from forewarn_alerting.series import prometheus
from forewarn_common.net import http
from forewarn_exporter.transports import framing

prometheus.QUERY_TIMEOUT = alertmanager.TIMEOUT = 1.5
alertmanager.RESEND_DELAY = 0.5
http.MAX_REPLY_BYTES = framing.MAX_REPLY_BYTES = 4 << 20
del sys.argv[0]
sys.exit(main())
"""
WITH_SHORT_LIMITS = (sys.executable, "-c", _SHORT_LIMITS)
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
    pids = [process.popen.pid]
    try:
        for pid in pids:
            with suppress(OSError):
                os.kill(pid, signal.SIGSTOP)
                pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())
        yield
    finally:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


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
