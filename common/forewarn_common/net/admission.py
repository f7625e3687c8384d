"""Deciding about a caller who has given no login, by the account that the kernel or MUNGE names."""

import asyncio
import logging
import os
import socket
import struct
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

from aiohttp import web
from yarl import URL

from forewarn_common import accounts
from forewarn_common.config.settings import Config
from forewarn_common.net import munge
from forewarn_common.net.callers import EVERYTHING, Audience, Caller, read_body
from forewarn_common.privacy import load_pseudonymizer
from forewarn_common.problems import InputError

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _TCP_LISTEN = 4, 20, 1, 10
_ANY = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")
# inet_diag_req_v2: family, protocol, states, both ports, both addresses, interface and cookie.
_REQUEST = struct.Struct("=BB2xI2s2s16s16sI2I")
# Of inet_diag_msg: state, uid and inode.
_REPLY = struct.Struct("=xB62xII")

log = logging.getLogger(__name__)

LOG_EVERY = 600.0
_MAX_LOGGED = 100
READING = ("GET", "HEAD")


class SocketEnd(NamedTuple):
    host: IPv4Address | IPv6Address
    port: int

    @classmethod
    def of(cls, name: tuple[str, int]) -> "SocketEnd":
        """Read what getsockname or getpeername gives."""
        host = ip_address(name[0])
        return cls((isinstance(host, IPv6Address) and host.ipv4_mapped) or host, name[1])


def owner_of(peer: SocketEnd, own: SocketEnd) -> int | None:
    """Return the uid that holds the peer's socket, or None if no process of this machine does. Raises OSError.

    This uses sock_diag(7), which finds one connection by its hash. /proc/net/tcp lists every socket, and can skip some.
    """
    family = socket.AF_INET if peer.host.version == 4 else socket.AF_INET6
    ends = (peer.port.to_bytes(2), own.port.to_bytes(2), peer.host.packed, own.host.packed)
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, _ANY, *ends, 0, _ANY, _ANY)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + request)
        reply = kernel.recv(8192, socket.MSG_DONTWAIT)
    if _HEADER.unpack_from(reply)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = _REPLY.unpack_from(reply, _HEADER.size)
    # A closed socket lingers with no inode and a uid of 0. With no such connection, a listener on that port is given.
    return int(uid) if inode and state != _TCP_LISTEN else None


class Admission:
    def __init__(self, config: Callable[[], Config], section: str) -> None:
        self._config, self._section = config, section
        self._is_loopback = getattr(config(), section).listen.is_loopback  # A reload does not move the socket.
        # Their own threads, so that a daemon that hangs, or a flood of credentials, holds up nobody else.
        self._directory = ThreadPoolExecutor(4, "accounts")
        self._munge = ThreadPoolExecutor(4, "munge")
        self._logged: set[str] = set()
        self._logged_since = time.monotonic()

    async def admit(self, request: web.Request, audience: Audience) -> Caller:
        """Return what the caller may see, or raise HTTPForbidden."""
        uid, is_local = _origin(request)
        if self._is_loopback:
            caller = await self._local(request, uid)
            if not (caller.sees_everything or audience is Audience.OWNERS):
                raise self.refuse_account(request, caller)
            return caller
        is_open = getattr(self._config(), self._section).allow_anonymous_jobs
        if not (is_open or audience is Audience.MONITORING):
            raise self._refuse(
                request,
                "a caller with no login",
                f"This shows users and their jobs. Set up authentication in `{self._section}.web_config`, "
                f"or set `{self._section}.allow_anonymous_jobs: true`.",
            )
        # A firewall keeps other machines from the port, but not this machine's users.
        is_waived = is_open and (request.method in READING or audience is Audience.OWNERS)
        if is_local and not is_waived:
            caller = await self._local(request, uid)
            if not caller.sees_everything:
                raise self.refuse_account(request, caller)
        return EVERYTHING

    async def admit_by_munge(self, request: web.Request, credential: str) -> Caller:
        """Let a caller see its own jobs. That goes for root too, as any node can make root's credential."""
        loop, body = asyncio.get_running_loop(), await read_body(request)
        try:
            uid = await loop.run_in_executor(self._munge, munge.sender_of, credential, request.path, body)
        except munge.MungeError as error:
            raise self._refuse(request, "a MUNGE credential", f"The MUNGE credential is refused: {error}") from None
        return await loop.run_in_executor(self._directory, _own_jobs_only, uid, self._config())

    def refuse_account(self, request: web.Request, caller: Caller) -> web.HTTPForbidden:
        text = f"The account {caller.account} may see only its own jobs"
        if not caller.user:
            text += ", and forewarn cannot tell which those are: it keeps no names, or cannot read the key to them"
        text += (
            ". To see everything, it must be listed under `admins` in forewarn's config and call from this machine, "
            f"or have a login in `{self._section}.web_config`."
        )
        return self._refuse(request, f"the account {caller.account}", text)

    async def _local(self, request: web.Request, uid: int | None) -> Caller:
        if uid is None:
            text = (
                "The kernel does not say which account is calling. If that goes for every caller, add "
                "`RestrictAddressFamilies=AF_NETLINK` to forewarn's unit and restart it, load the module tcp_diag, "
                f"or set up logins in `{self._section}.web_config`."
            )
            raise self._refuse(request, "an unknown account", text)
        if accounts.is_system_account(uid):
            return EVERYTHING
        config = self._config()
        if self._is_loopback and not _is_own_name(request.host, config):
            # A web page can point its own name at loopback, and read it with the rights of the browser's account.
            text = "This server is not known by that name. Call it by its address, or set `alerter.external_url`."
            raise self._refuse(request, "a request for another host", text)
        loop = asyncio.get_running_loop()
        is_known = uid == os.geteuid() or str(uid) in config.admins  # Without the directory, which may be away.
        if is_known or await loop.run_in_executor(self._directory, accounts.is_listed, uid, config.admins):
            return EVERYTHING
        return await loop.run_in_executor(self._directory, _own_jobs_only, uid, config)

    def _refuse(self, request: web.Request, who: str, text: str) -> web.HTTPForbidden:
        if time.monotonic() - self._logged_since > LOG_EVERY:
            self._logged, self._logged_since = set(), time.monotonic()
        if who not in self._logged and len(self._logged) < _MAX_LOGGED:
            self._logged.add(who)
            route = request.match_info.route.resource
            log.warning("The %s refused %s to %s. %s", self._section, route and route.canonical, who, text)
        return web.HTTPForbidden(text=f"{text}\n")


def _origin(request: web.Request) -> tuple[int | None, bool]:
    """Return the caller's uid if it is known, and whether the caller may be on this machine."""
    names = [request.get_extra_info(name) for name in ("peername", "sockname")]
    if None in names:  # It has hung up.
        return None, True
    peer, own = map(SocketEnd.of, names)
    uid = None
    with suppress(OSError):
        uid = owner_of(peer, own)
    return uid, uid is not None or peer.host.is_loopback or peer.host == own.host


def _own_jobs_only(uid: int, config: Config) -> Caller:
    name = accounts.name_of(uid)
    try:
        pseudonymize = load_pseudonymizer(config)
    except InputError:  # An alerter may not be allowed to read its exporter's key.
        return Caller(sees_everything=False, account=name)
    return Caller(sees_everything=False, account=name, user=pseudonymize(name) if pseudonymize else name)


def _is_own_name(header: str, config: Config) -> bool:
    """Return whether a Host header is safe. No outsider can redirect an address or a name with no domain."""
    try:
        host = URL(f"//{header}").host or ""
        if "." in host and host not in (socket.gethostname().lower(), URL(config.alerter.external_url or "").host):
            ip_address(host)
    except ValueError:
        return False
    return True
