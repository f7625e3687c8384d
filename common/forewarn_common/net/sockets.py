"""Asking the kernel which account holds the other end of a TCP connection. See sock_diag(7)."""

import socket
import struct
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import NamedTuple

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, _TCP_LISTEN = 4, 20, 1, 10
_ANY = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")
# inet_diag_req_v2: family, protocol, states, both ports, both addresses, interface and cookie.
_REQUEST = struct.Struct("=BB2xI2s2s16s16sI2I")
# Of inet_diag_msg: state, uid and inode.
_REPLY = struct.Struct("=xB62xII")


class End(NamedTuple):
    host: IPv4Address | IPv6Address
    port: int

    @classmethod
    def of(cls, name: tuple[str, int]) -> "End":
        """Read what getsockname or getpeername gives."""
        host = ip_address(name[0])
        return cls((isinstance(host, IPv6Address) and host.ipv4_mapped) or host, name[1])


def is_on_this_machine(peer: End, own: End) -> bool:
    return peer.host.is_loopback or peer.host == own.host


def owner_of(peer: End, own: End) -> int | None:
    """Return the uid that holds the peer's socket, or None if no process of this machine does. Raises OSError.

    The kernel finds one connection by its hash, whereas /proc/net/tcp lists every socket, and can skip some.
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
