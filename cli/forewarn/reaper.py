"""Doing the work of init when forewarn is a container's first process.

That process inherits every orphan, such as a probe that ran out of time. Each stays a zombie until it is waited for,
and enough of them use up the container's process ids.
"""

import os
import signal

_SIGNALS = {signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGTERM}


def continue_in_child() -> None:
    """Fork, and return only in the child. The parent reaps orphans, passes signals on, and ends as the child does."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    if child := os.fork():
        os._exit(_wait_for(child))
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _wait_for(child: int) -> int:
    while True:
        if (number := signal.sigwait(_SIGNALS)) != signal.SIGCHLD:
            os.kill(child, number)
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                status = os.waitstatus_to_exitcode(ended[1])
                return status if status >= 0 else 128 - status
