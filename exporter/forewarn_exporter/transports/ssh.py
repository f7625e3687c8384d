"""Reading a host over one lasting SSH connection."""

import asyncio
from contextlib import suppress

import asyncssh

from forewarn_common.addresses import Address
from forewarn_common.serving import describe_error
from forewarn_common.transport import TransportError
from forewarn_exporter.transports.shell import Shell, ShellTransport
from forewarn_exporter.transports.ssh_connector import SshConnector


class SshTransport(ShellTransport):
    def __init__(self, address: Address, connector: SshConnector, timeout: float, root: str = "/") -> None:
        super().__init__(timeout, root)
        self._address = address
        self._connector = connector

    async def _open(self) -> Shell:
        connection = await self._connector.connect(self._address, self._timeout)
        try:
            async with asyncio.timeout(self._timeout):
                # Any login shell, csh and fish included, can run this one word.
                process = await connection.create_process(
                    "sh", encoding=None, stderr=asyncssh.STDOUT, request_pty=False
                )
        except BaseException as error:
            connection.abort()
            if isinstance(error, asyncssh.Error | OSError):
                raise TransportError(f"cannot start a shell: {describe_error(error)}") from None
            raise
        return _RemoteShell(connection, process)


class _RemoteShell:
    def __init__(self, connection: asyncssh.SSHClientConnection, process: asyncssh.SSHClientProcess[bytes]) -> None:
        self._connection, self._process = connection, process

    def write(self, data: bytes) -> None:
        with suppress(asyncssh.Error, OSError):
            self._process.stdin.write(data)

    async def read(self) -> bytes:
        try:
            return await self._process.stdout.read(1 << 20)
        except (asyncssh.Error, OSError):
            return b""

    async def close(self) -> None:
        self._connection.close()
