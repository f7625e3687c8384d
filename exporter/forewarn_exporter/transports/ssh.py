"""Reading a host over one persistent SSH connection."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import asyncssh

from forewarn_common.config.addresses import Address
from forewarn_common.problems import describe_error
from forewarn_common.transport import TransportError
from forewarn_exporter.transports.shell import Listener, Shell, ShellSettings, ShellTransport
from forewarn_exporter.transports.ssh_connector import SshConnector


class SshLink:
    """The one connection to a host. On a login node, several shells share it."""

    def __init__(self, address: Address, connector: SshConnector, fallback: str = "") -> None:
        self._address, self._connector, self._fallback = address, connector, fallback
        self._connection: asyncssh.SSHClientConnection | None = None
        self._connecting = asyncio.Lock()

    async def connection(self, seconds: float) -> asyncssh.SSHClientConnection:
        async with self._connecting:
            if self._connection is None or self._connection.is_closed():
                self._connection = await self._connector.connect(self._address, seconds, self._fallback)
            return self._connection

    def drop(self, connection: asyncssh.SSHClientConnection) -> None:
        if self._connection is connection:
            self._connection = None
        connection.close()


class SshTransport(ShellTransport):
    def __init__(self, link: SshLink, settings: ShellSettings) -> None:
        super().__init__(settings)
        self._link = link

    async def _open(self, listener: Listener) -> Shell:
        connection = await self._link.connection(self._settings.timeout)
        shell = _RemoteShell(listener, lambda: self._link.drop(connection))
        try:
            async with asyncio.timeout(self._settings.timeout):
                # Any login shell, csh and fish included, can run this one word.
                await connection.create_session(lambda: shell, "sh", encoding=None, request_pty=False)
        except BaseException as error:
            self._link.drop(connection)
            if isinstance(error, asyncssh.Error | OSError):
                raise TransportError(f"cannot start a shell: {describe_error(error)}") from None
            raise
        return shell


class _RemoteShell(asyncssh.SSHClientSession[bytes]):
    def __init__(self, listener: Listener, hang_up: Callable[[], None]) -> None:
        self._listener, self._hang_up = listener, hang_up

    def connection_made(self, chan: asyncssh.SSHClientChannel[bytes]) -> None:
        self._channel = chan

    def data_received(self, data: bytes, datatype: asyncssh.DataType) -> None:
        self._listener(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._listener(b"")

    def write(self, data: bytes) -> None:
        with suppress(asyncssh.Error, OSError):
            self._channel.write(data)

    async def close(self) -> None:
        # A shell that stops answering most likely has a dead connection. Others on it open a new one.
        self._hang_up()
