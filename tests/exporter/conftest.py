import os
from contextlib import AsyncExitStack, ExitStack

import pytest

from forewarn_common.config.addresses import Address
from forewarn_common.config.settings import SshConfig
from forewarn_exporter.transports.local import LocalTransport
from forewarn_exporter.transports.shell import ShellSettings
from forewarn_exporter.transports.ssh import SshConnector, SshLink, SshTransport
from tests.support.processes import PATIENCE, program
from tests.support.sshd import sshd


@pytest.fixture
async def open_transport(tmp_path, monkeypatch):
    """Make a local or an SSH transport whose host has `programs` first on its PATH."""
    async with AsyncExitStack() as transports:
        servers = transports.enter_context(ExitStack())

        def open_transport(kind, root="/", programs=tmp_path / "bin", timeout=PATIENCE, **environment):
            environment["PATH"] = f"{programs}:{os.defpath}"
            if kind == "local":
                for name, value in environment.items():
                    monkeypatch.setenv(name, value)
                transport = LocalTransport(ShellSettings(timeout, root=str(root)))
            else:
                # On most clusters sh is bash, and on the machines that run these tests it is often dash.
                programs.mkdir(exist_ok=True)
                (programs / "sh").symlink_to(program("bash"))
                server = servers.enter_context(sshd(tmp_path / "ssh", environment=environment))
                settings = SshConfig.model_construct(key_file=server.key_file, known_hosts=server.known_hosts)
                link = SshLink(Address("127.0.0.1", server.port), SshConnector(settings))
                transport = SshTransport(link, ShellSettings(timeout, root=str(root)))
            transports.push_async_callback(transport.close)
            return transport

        yield open_transport
