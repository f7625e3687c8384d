"""Who is let into a server. The kernel is asked for real: root gives each client's socket to another account."""

import asyncio
import gzip
import os
import socket
from contextlib import AsyncExitStack

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from forewarn_common import accounts
from forewarn_common.config.settings import load_config
from forewarn_common.net import serving
from forewarn_common.net.admission import SocketEnd, owner_of
from forewarn_common.net.callers import MAX_BODY_BYTES, Audience, caller_of, open_to, read_body
from forewarn_common.privacy import load_pseudonymizer
from forewarn_common.problems import InputError
from tests.cli.test_web_config import USERS
from tests.support.processes import need_root

NOBODY, DAEMON, PERSON = 65534, 999, 54321
ROUTES = ("GET /anyone", "GET /owners", "GET /monitoring", "GET /new", "POST /new")


@pytest.fixture(autouse=True)
def as_root():
    need_root()


def socket_of(uid, family=socket.AF_INET):
    made = socket.socket(family)
    os.fchown(made.fileno(), uid, -1)
    return made


@pytest.mark.parametrize(
    ("listen", "target"),
    [("127.0.0.1",) * 2, ("::1",) * 2, ("127.0.0.1", "::ffff:127.0.0.1"), ("::ffff:127.0.0.1",) * 2],
)
def test_the_kernel_names_the_owner_only_while_it_holds_the_socket(listen, target):
    first, second = (socket.AF_INET6 if ":" in host else socket.AF_INET for host in (listen, target))
    with socket.socket(first) as server, socket_of(PERSON, second) as client:
        server.bind((listen, 0))
        server.listen()
        client.connect((target, server.getsockname()[1]))
        accepted, name = server.accept()
        with accepted:
            peer, own = SocketEnd.of(name), SocketEnd.of(accepted.getsockname())
            assert owner_of(peer, own) == PERSON
            client.close()
            assert owner_of(peer, own) is None
        assert owner_of(peer, own) is None
        assert owner_of(own, own._replace(port=1)) is None  # Root's listener has that port.


class Server:
    async def ask(self, uid, route, **options):
        method, path = route.split()
        connector = aiohttp.TCPConnector(socket_factory=lambda _: socket_of(uid))
        async with aiohttp.ClientSession(connector=connector) as session:
            reply = await session.request(method, self.url + path, **options)
            return reply.status, await reply.text()

    async def statuses(self, uid, **options):
        return [(await self.ask(uid, route, **options))[0] for route in ROUTES]


@pytest.fixture
async def start(write):
    """It listens on loopback, whatever its guard is told."""

    async def whom(request):
        await read_body(request)
        return web.Response(text="everything" if (caller := caller_of(request)).sees_everything else caller.user)

    async def start(alerter=None, **settings):
        server, real = Server(), load_config(write("real.yml", {"alerter": {"listen": "127.0.0.1:0"}}))
        server.config = load_config(write("c.yml", {"alerter": alerter or {}} | settings))
        routes = [open_to(audience, web.get(f"/{audience.name.lower()}", whom)) for audience in Audience]
        routes += [web.get("/new", whom), web.post("/new", whom)]
        server.url = await stack.enter_async_context(serving.serve(routes, real, "alerter", lambda: server.config))
        return server

    async with AsyncExitStack() as stack:
        yield start


BEYOND = {"listen": ":10191"}
OPEN = {"allow_anonymous_jobs": True}


@pytest.mark.parametrize(
    ("alerter", "trusted", "ordinary"),
    [
        ({}, [200, 200, 200, 200, 200], [200, 200, 403, 403, 403]),
        (OPEN, [200, 200, 200, 200, 200], [200, 200, 403, 403, 403]),
        ({"web_config": "headers.yml"}, [200, 200, 200, 200, 200], [200, 200, 403, 403, 403]),
        (BEYOND, [200, 403, 200, 403, 403], [200, 403, 403, 403, 403]),
        (BEYOND | OPEN, [200, 200, 200, 200, 200], [200, 200, 200, 200, 403]),
        ({"web_config": "logins.yml"}, [401] * 5, [401] * 5),
    ],
)
async def test_who_gets_which_route(start, write, alerter, trusted, ordinary):
    write("headers.yml", {"http_server_config": {"headers": {"X-Frame-Options": "deny"}}})
    write("logins.yml", USERS)
    server = await start(alerter, admins=[PERSON + 1])
    assert [await server.statuses(uid) for uid in (0, DAEMON, PERSON + 1)] == [trusted] * 3
    assert [await server.statuses(uid) for uid in (NOBODY, PERSON)] == [ordinary] * 2


async def test_a_login_sees_everything_from_any_account(start, write):
    server = await start({"web_config": str(write("logins.yml", USERS))})
    assert await server.ask(PERSON, "GET /owners", headers={"Authorization": "Basic YW5hOnNlY3JldA=="}) == (
        200,
        "everything",
    )


async def test_its_own_account_and_a_dynamic_user_see_everything(start, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: PERSON)
    monkeypatch.setattr(accounts, "DYNAMIC_USERS", tmp_path)
    (tmp_path / "61200").touch()
    server = await start()
    assert [(await server.ask(uid, "GET /new"))[0] for uid in (PERSON, 61200, 61201)] == [200, 200, 403]


def test_a_site_may_number_its_people_from_500_and_nobody_99(write, monkeypatch):
    monkeypatch.setattr(accounts, "LOGIN_DEFS", write("login.defs", "#UID_MIN 10\nSYS_UID_MIN 201\nUID_MIN\t\t500\n"))
    monkeypatch.setattr(accounts, "uid_of", {"nobody": 99}.get)
    monkeypatch.setattr(accounts, "_system_uids", accounts._system_uids.__wrapped__)
    assert [uid for uid in (0, 98, 99, 499, 500, 1000) if accounts.is_system_account(uid)] == [0, 98, 499]


async def test_an_account_is_known_by_what_stands_for_it(start, write):
    key = write("key", "secret")
    server = await start(exporter={"user_labels": "hashed", "user_hash_key_file": "key"})
    assert await server.ask(NOBODY, "GET /owners") == (200, load_pseudonymizer(server.config)("nobody"))
    key.unlink()
    assert await server.ask(NOBODY, "GET /owners") == (200, "")
    server = await start(exporter={"user_labels": "none"})
    assert await server.ask(NOBODY, "GET /owners") == (200, "")


async def test_a_refusal_says_how_to_be_let_in_and_is_logged_once(start, caplog):
    server = await start()
    for uid in (NOBODY, PERSON, NOBODY, PERSON):
        assert "`admins`" in (await server.ask(uid, "GET /monitoring"))[1]
    assert [message.partition(". ")[0] for message in caplog.messages] == [
        f"The alerter refused /monitoring to the account {name}" for name in ("nobody", PERSON)
    ]


async def test_another_site_cannot_use_an_administrators_browser(start):
    server = await start({"external_url": "https://monitor.example.org/a"}, admins=[PERSON])
    for host, status in (("evil.example:80", 403), ("[", 403), ("localhost:8", 200), ("monitor.example.org", 200)):
        assert (await server.ask(PERSON, "GET /owners", headers={"Host": host}))[0] == status, host
    assert (await server.ask(DAEMON, "GET /owners", headers={"Host": "proxy.example"}))[0] == 200
    assert await server.statuses(PERSON, headers={"Origin": "http://evil.example"}) == [200, 200, 200, 200, 403]


async def test_a_large_body_is_refused_before_it_is_sent_and_none_is_unpacked(start):
    server = await start()
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(server.url).port)
    writer.write(f"POST /new HTTP/1.1\r\nHost: localhost\r\nContent-Length: {MAX_BODY_BYTES + 1}\r\n\r\n".encode())
    assert b" 413 " in await reader.readline()
    writer.close()
    assert (await server.ask(0, "POST /new", data=bytes(MAX_BODY_BYTES + 1), chunked=True))[0] == 413
    packed = gzip.compress(bytes(MAX_BODY_BYTES + 1))
    assert (await server.ask(0, "POST /new", data=packed, headers={"Content-Encoding": "gzip"}))[0] == 200


@pytest.mark.parametrize("alerter", [{}, BEYOND])
async def test_where_the_kernel_cannot_be_asked_it_runs_and_says_what_to_mend(start, monkeypatch, caplog, alerter):
    monkeypatch.setattr(socket, "AF_NETLINK", socket.AF_APPLETALK + 1000)
    server = await start(alerter)
    assert await server.statuses(0) == [200, 403, 403, 403, 403]
    assert "AF_NETLINK" in (await server.ask(DAEMON, "GET /monitoring"))[1]
    assert "AF_NETLINK" in caplog.text


@pytest.mark.parametrize("entry", ["''", "'@'", "'%wheel'", "ana bob", "'ana,bob'", "'*'", "[ana]"])
def test_a_wrong_admin_is_explained(write, entry):
    with pytest.raises(InputError, match=r"c\.yml:3: "):
        load_config(write("c.yml", f"admins:\n  - ana\n  - {entry}"))
