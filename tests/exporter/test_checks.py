"""A site's own checks, from the config to the alert."""

import re
import signal
import time

import pytest

from forewarn.main import main
from forewarn_common import privacy
from forewarn_common.config.settings import load_config
from forewarn_common.problems import InputError
from forewarn_common.transport import CommandResult, Reply, TransportError
from forewarn_exporter.collectors.checks import first_line
from forewarn_exporter.poller import Poller
from forewarn_exporter.rendering import assemble
from forewarn_exporter.report import describe_targets
from tests.support.exposition import Scrape
from tests.support.outages import expecting_log
from tests.support.processes import REPOSITORY, fetch_json, forewarn, wait_for
from tests.support.sshd import sshd

FAILURE, STATUS = "hpc_node_check_failure_info", "hpc_node_check_status"


class Node:
    """It ends each check at once with `result`. With none, a check keeps running, unless it gets lost."""

    def __init__(self):
        self.result, self.is_up, self.loses_checks, self.runs = CommandResult(0), True, False, 0
        self.accounts = CommandResult(2)

    async def fetch(self, request):
        if not self.is_up:
            raise TransportError("gone")
        self.runs += len(request.background)
        ended = dict.fromkeys(request.background, self.result) if self.result else {}
        running = frozenset(() if self.result or self.loses_checks else request.background)
        answers = {each: self.accounts if each.argv[0] == "getent" else CommandResult(127) for each in request.commands}
        return Reply(commands=answers | ended, running=running)

    async def close(self):
        pass


@pytest.fixture
def node():
    return Node()


@pytest.fixture
def poll(node, write, monkeypatch):
    """Give a function that polls, a number of minutes after the last time. The check runs every five."""
    pollers, now = [], [0]
    monkeypatch.setattr(time, "time", lambda: now[0])

    async def poll(minutes=5, **settings):
        if not pollers:
            checks = [{"name": "c", "command": "x", "interval": "5m"}]
            config = load_config(write("c.yml", {"exporter": {"slurm": "none", "checks": checks, **settings}}))
            pollers.append(Poller(config, hosts=lambda _: node))
        now[0] += 60 * minutes
        await pollers[0].poll_once()
        found = Scrape(assemble(pollers[0].results()))
        found.said = "\n".join(describe_targets(pollers[0].targets.values()))
        return found

    return poll


@pytest.mark.parametrize(
    ("output", "line"),
    [
        ("DISK WARNING - 9% free | /=91%;90;95 'a b'=2\nmore\n", "DISK WARNING - 9% free"),
        ("\n \r\n\x1b[1;31mno\x1b[0m\t link\x07\r\nmore", "no link\\x07"),
        ("`ps | grep sshd` found nothing", "`ps | grep sshd` found nothing"),
        ("| load=3\nsecond", "second"),
        ("word " * 39 + "annabel wrote", "word " * 39 + "..."),
    ],
)
def test_the_line_is_plain_and_short(output, line):
    assert first_line(output) == line


async def test_a_check_runs_once_in_its_interval_and_again_after_an_outage_or_a_lost_run(node, poll):
    assert [(await poll(minutes)).value(STATUS) for minutes in (0, 1, 3, 1)] == [0] * 4
    assert node.runs == 2
    node.is_up = False
    await poll(0)
    node.is_up, node.result, node.loses_checks = True, None, True
    found = await poll(0)
    assert (found.value(STATUS), found.value("forewarn_collector_pending", check="c"), node.runs) == (None, 1, 3)
    node.result = CommandResult(2)
    found = await poll(0)
    assert (found.value(STATUS), found.value("forewarn_collector_pending", check="c"), node.runs) == (2, None, 4)


async def test_ever_new_lines_make_few_series_and_a_new_cause_is_still_shown(node, poll):
    async def shown(lines):
        found = []
        for line in lines:
            node.result = CommandResult(1, line)
            found += (await poll()).by(FAILURE, "output")
        return found

    assert await shown(f"{n}% full" for n in range(7)) == [f"{n}% full" for n in (0, 1, 2, 3, 4, 4, 4)]
    assert await shown("abcdefga") == [*"abcde", "", "", "a"]


@pytest.mark.parametrize("setting", ["hashed", "none"])
async def test_the_line_names_no_user(node, poll, write, monkeypatch, setting):
    """This machine knows cleo, and only the node knows eve."""
    monkeypatch.setattr(privacy, "_is_person", {"cleo"}.__contains__)
    node.result = CommandResult(2, "cleo has filled /home/dov with mail for eve")
    node.accounts = CommandResult(2, "eve:x:5001:5001::/home/eve:/bin/sh\nmail:x:8:8::/var/mail:/bin/false\n")
    found = await poll(user_labels=setting, user_hash_key_file=str(write("key", "secret")))
    assert list(found.by(FAILURE, "result")) == ["exit status 2, critical"]
    assert not any(found.by(FAILURE, "output"))
    found = await poll(1)
    (line,) = found.by(FAILURE, "output")
    assert re.fullmatch(r"(\*|\w{12}) has filled /home/(\*|\w{12}) with mail for (\*|\w{12})", line)
    assert line in found.said

    node.result, node.accounts = CommandResult(2, "now it is fay"), CommandResult(None)
    assert list((await poll(4)).by(FAILURE, "output")) == [line]
    assert not any((await poll(1)).by(FAILURE, "output")), "the node did not say who fay is"


@pytest.mark.parametrize(
    ("checks", "cause"),
    [
        ("[{name: a}]", "`command` is missing"),
        ("[{name: a, command: ' '}]", "this is no command"),
        ("[{name: a, command: [x]}]", "`command` must be text"),
        ("[{name: '', command: x}]", "cannot name a check"),
        ("[{name: a, command: x}, {name: a, command: y}]", "two checks are named `a`"),
        ("[{name: a, command: x, nodes: slurm}]", "`slurm` cannot stand for nodes here"),
        ("[{name: a, command: x, nodes: []}]", "would run nowhere"),
        ("[{name: a, command: x, nodes: 'n[1-'}]", "nodes: "),
        ("[{name: a, command: x, interval: 0s}]", "more than 0"),
    ],
)
def test_a_bad_check_is_explained(write, checks, cause):
    with pytest.raises(InputError) as raised:
        load_config(write("c.yml", f"exporter:\n  checks: {checks}\n"))
    assert [(problem.line, cause in problem.cause) for problem in raised.value.problems] == [(2, True)]


@pytest.mark.parametrize("page", ["checks.md", "login-nodes.md"])
def test_the_examples_in_the_docs_are_valid(write, page):
    examples = re.findall(r"```yaml\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.DOTALL)
    assert {main(["check", "--config", str(write("c.yml", text))]) for text in examples} == {0}


def test_collect_and_check_show_each_result_through_one_ssh_session(write, tmp_path):
    checks = {
        "fine": {"command": "echo OK; sleep 600 &"},
        "full": {"command": "echo noise >&2; echo 'WARNING: 91% full | used=91%'; exit 1"},
        "broken": {"command": "echo 'no such disk' >&2; exit 2", "nodes": "127.0.0.1"},
        "absent": {"command": "no-such-program"},
        "odd": {"command": "exit 42"},
        "stuck": {"command": "sleep 600", "timeout": "1s"},
        "astray": {"command": "true", "nodes": "n[1-2]"},
    }
    with sshd(tmp_path / "ssh", options=["MaxSessions=1"]) as server:
        settings = {"slurm": "none", "nodes": server.host, "ssh": server.settings}
        config = write("c.yml", {"exporter": settings | {"checks": [{"name": n, **c} for n, c in checks.items()]}})
        collected, checked = forewarn("collect", "--config", config), forewarn("check", "--connect", "--config", config)
    statuses = {"fine": 0, "full": 1, "broken": 2, "absent": 3, "odd": 3, "stuck": 3}
    assert (Scrape(collected.stdout).by(STATUS, "check"), checked.returncode) == (statuses, 1)
    for said in (collected.stderr, checked.stdout):
        assert [re.sub(r"sh: .*(not found)", r"\1", line) for line in re.findall(r"\b[Cc]heck (.*)", said)] == [
            "fine passes",
            "full fails (exit status 1, warning): WARNING: 91% full",
            "broken fails (exit status 2, critical): no such disk",
            "absent fails (exit status 127, command not found): not found",
            "odd fails (exit status 42)",
            "stuck fails (timed out after 1s)",
            "astray: runs nowhere, as its `nodes` match no polled node",
        ]


def test_the_alert_outlasts_new_words_and_a_restart_but_not_its_check(site, write):
    def alerts():
        found = fetch_json(f"{site.alerter_url}/api/v1/alerts")["data"]["alerts"]
        return [each for each in found if each["labels"]["alertname"] == "NodeCheckFailing"]

    def saying(words):
        return wait_for(lambda: [a for a in alerts() if a["annotations"]["summary"].endswith(words)], words)[0]

    def say(words):
        write("next", words).rename(said)

    said = write("said", "no disk")
    failing = {"name": "disk", "command": f"until cat {said}; do sleep 0.1; done; exit 2", "timeout": "1m"}
    passing = {"name": "fine", "command": "true"}
    site.exporter |= {"slow_interval": "500ms", "checks": [failing, passing]}
    site.alerter |= {"rules": [str(REPOSITORY / "rules/checks.yml")], "overrides": {"NodeCheckFailing": {"for": "0s"}}}
    exporter, alerter = site.start("exporter"), site.start("alerter")
    first = saying("no disk")
    say("no link")
    saying("no link")

    exporter.stop()
    said.unlink()  # Now the check takes its time, while the other has its result.
    exporter = site.start("exporter")
    wait_for(lambda: site.scrape().by(STATUS, "check") == {"fine": 0}, "the other check")
    site.wait_for_evaluations(5)
    say("no power")
    assert [(a["labels"], a["activeAt"]) for a in [saying("no power"), *alerts()]] == [
        (first["labels"], first["activeAt"])
    ] * 2
    assert "RESOLVED" not in alerter.output

    with expecting_log(alerter, "RESOLVED"):
        site.exporter["checks"] = [passing]
        site.save()
        exporter.send(signal.SIGHUP)
