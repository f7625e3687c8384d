"""Reading hosts over persistent SSH connections: checked host keys, shared jump hosts, few handshakes at a time."""

import asyncio
import logging
import os
import resource
import socket
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import asyncssh

from forewarn_common.config.addresses import Address, parse_ssh_host
from forewarn_common.config.settings import Config, SshConfig
from forewarn_common.problems import InputError, describe_error
from forewarn_common.transport import TransportError
from forewarn_exporter.transports.shell import Listener, Shell, ShellSettings, ShellTransport

# sshd starts to drop connections when 10 are waiting to authenticate.
MAX_HANDSHAKES = 8
SLOW_HANDSHAKE = 1.0
KEEPALIVE = 60

# asyncssh's first choice, ChaCha20, costs it several times as much CPU for each packet.
_CHEAP_CIPHERS_FIRST = "^aes256-gcm@openssh.com,aes128-gcm@openssh.com"
_USER_KNOWN_HOSTS = ["~/.ssh/known_hosts"]
_SYSTEM_KNOWN_HOSTS = ["/etc/ssh/ssh_known_hosts"]

Route = tuple[Address, ...]

log = logging.getLogger(__name__)


def check_ssh_files(config: Config) -> None:
    """Refuse a key or known_hosts file that could never work, before any node is tried."""
    settings, problems = config.exporter.ssh, []
    for key, path, read, wanted in (
        ("key_file", settings.key_file, asyncssh.read_private_key, "a private key with no passphrase"),
        ("known_hosts", settings.known_hosts, Path.read_bytes, "a file in OpenSSH's known_hosts format"),
    ):
        try:
            if path:
                read(path)
        except (OSError, ValueError) as error:
            cause = f"{key}: cannot use {path}: {describe_error(error)}"
            fix = "let this account read it" if isinstance(error, PermissionError) else f"name {wanted}"
            problems.append(config.problem(("exporter", "ssh", key), cause, fix))
    if problems:
        raise InputError(*problems)


def _allow_many_connections() -> None:
    """Each node takes a file descriptor, and the usual soft limit is 1,024."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


class _Detour:
    """A tunnel that leads to another host than the one asked for, whose name still selects the settings and keys."""

    def __init__(self, host: str, jump: asyncssh.SSHClientConnection | None) -> None:
        self._host, self._jump = host, jump

    async def create_connection(self, factory: Callable[[], Any], _host: str, port: int) -> Any:
        return await (self._jump or asyncio.get_running_loop()).create_connection(factory, self._host, port)


class SshConnector:
    """Opens connections, and keeps those to jump hosts."""

    def __init__(self, settings: SshConfig) -> None:
        _allow_many_connections()
        self.settings = settings
        self._handshakes = asyncio.Semaphore(MAX_HANDSHAKES)
        self._jumps: dict[Route, asyncssh.SSHClientConnection] = {}
        self._jump_locks: dict[Route, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def connect(self, address: Address, seconds: float, fallback: str = "") -> asyncssh.SSHClientConnection:
        """`fallback` is the host to go to if the name does not resolve, or a jump host cannot reach it."""
        async with self._turn():
            try:
                async with asyncio.timeout(seconds):
                    return await self._connect(address, via=None, fallback=fallback)
            except TimeoutError:
                raise TransportError(f"no answer to SSH within {seconds:g}s") from None

    def close(self) -> None:
        for connection in self._jumps.values():
            connection.close()

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """Wait for a free handshake. A slow one gives up its place, so dead nodes do not starve live ones."""
        await self._handshakes.acquire()
        held = [self._handshakes]

        def release() -> None:
            if held:
                held.pop().release()

        timer = asyncio.get_running_loop().call_later(SLOW_HANDSHAKE, release)
        try:
            yield
        finally:
            timer.cancel()
            release()

    async def _connect(self, address: Address, via: Route | None, fallback: str = "") -> asyncssh.SSHClientConnection:
        try:
            arguments, own_route = await asyncio.to_thread(self._arguments, address)
            route = own_route if via is None else via
            tunnel = await self._jump(route) if route else None
            # Each poll tests a node's connection. Only a jump host's could be dead unnoticed.
            arguments["keepalive_interval"] = 0 if via is None else KEEPALIVE
            try:
                return await asyncssh.connect(**arguments, tunnel=tunnel)
            except (socket.gaierror, asyncssh.ChannelOpenError):
                if not fallback:
                    raise
            return await asyncssh.connect(**arguments, tunnel=_Detour(fallback, tunnel))
        except asyncssh.HostKeyNotVerifiable:
            file = self.settings.known_hosts or _USER_KNOWN_HOSTS[0]
            cause = f"its host key is unknown or has changed; verify the key and put it in {file}"
        except asyncssh.PermissionDenied:
            cause = "SSH login refused; check `ssh.user`, `ssh.key_file` and the account's authorized_keys"
        except asyncssh.ChannelOpenError as error:
            cause = f"the jump host cannot reach it: {error.reason}"
            if error.code == asyncssh.OPEN_ADMINISTRATIVELY_PROHIBITED:
                cause = "the jump host refuses to forward to it; allow that for forewarn's key, as in docs/ssh.md"
        except (asyncssh.Error, OSError, ValueError) as error:
            cause = f"cannot connect over SSH: {describe_error(error)}"
        raise TransportError(cause)

    async def _jump(self, route: Route) -> asyncssh.SSHClientConnection:
        async with self._jump_locks[route]:
            if route not in self._jumps or self._jumps[route].is_closed():
                try:
                    self._jumps[route] = await self._connect(route[-1], via=route[:-1])
                except TransportError as error:
                    raise TransportError(f"jump host {route[-1]}: {error}") from None
            return self._jumps[route]

    def _arguments(self, address: Address) -> tuple[dict[str, Any], Route]:
        """Merge our settings with ~/.ssh/config into what asyncssh.connect takes, and the jump hosts."""
        settings = self.settings
        arguments: dict[str, Any] = {
            "host": address.host,
            "port": address.port or (),
            "username": address.user or settings.user or (),
            "agent_forwarding": False,
            "x11_forwarding": False,
        }
        ssh_config = asyncssh.SSHClientConnectionOptions(**arguments, config=(), client_keys=None).config
        files: list[Any] = [
            ssh_config.get("UserKnownHostsFile", _USER_KNOWN_HOSTS),
            ssh_config.get("GlobalKnownHostsFile", _SYSTEM_KNOWN_HOSTS),
        ]
        # Always given: left to itself, asyncssh takes `UserKnownHostsFile none` to mean "trust any key".
        arguments["known_hosts"] = load_known_hosts(
            [settings.known_hosts] if settings.known_hosts else map(Path, files[0] + files[1])
        )
        if ssh_config.get("Ciphers") is None:
            arguments["encryption_algs"] = _CHEAP_CIPHERS_FIRST
        if settings.key_file:
            arguments |= {"client_keys": [str(settings.key_file)], "agent_path": None}
        if settings.jump:
            return arguments, () if settings.jump == address else (settings.jump,)
        hops = str(ssh_config.get("ProxyJump") or "").split(",")
        return arguments, tuple(parse_ssh_host(hop) for hop in hops if hop)


def load_known_hosts(paths: Iterable[Path]) -> asyncssh.SSHKnownHosts:
    """Load the trusted host keys. The files are parsed again only when one changes."""
    readable = [path for path in map(Path.expanduser, paths) if path.is_file() and os.access(path, os.R_OK)]
    return _parse_known_hosts(tuple((path, path.stat().st_mtime_ns, path.stat().st_size) for path in readable))


@lru_cache(maxsize=8)
def _parse_known_hosts(versions: tuple[tuple[Path, int, int], ...]) -> asyncssh.SSHKnownHosts:
    known_hosts = asyncssh.SSHKnownHosts()
    for path, _, _ in versions:
        for number, line in enumerate(path.read_text("utf-8-sig", errors="replace").splitlines(), start=1):
            try:
                known_hosts.load(line)
            except ValueError:
                log.warning("%s:%d: not a known_hosts entry; ignored", path, number)
    return known_hosts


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
