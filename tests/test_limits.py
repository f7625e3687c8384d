"""Input beyond a stated limit is refused by a process that has little memory and little CPU time to spare."""

import asyncio
import gzip
import pickle
import socket
import subprocess
import sys
import threading
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from forewarn_alerting.hint.script import read_script
from forewarn_alerting.jobs.importing.rows import read_lines
from forewarn_alerting.offline.rule_tests.suite import load_suites
from forewarn_alerting.rules.templates import Template
from forewarn_alerting.series.embedded.source import EmbeddedSource
from forewarn_alerting.series.files import read_series
from forewarn_alerting.server.wiring import load_groups
from forewarn_common.config.endpoint import Endpoint
from forewarn_common.config.settings import Config, load_config
from forewarn_common.net.http import HttpClient
from forewarn_common.transport import Request
from forewarn_exporter.metrics import Metric, Samples
from forewarn_exporter.rendering import Renderer
from forewarn_exporter.transports.framing import Exchange
from tests.support.alerting import rule_file
from tests.support.processes import REPOSITORY, need_memory

CPU_SECONDS = 20
CHILD = """
import pickle, resource, sys, time
function, argument, room, seconds = pickle.load(sys.stdin.buffer)
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (room << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + seconds,) * 2)
try:
    print(function(argument))
except Exception as error:
    print(type(error).__name__, error)
"""
ENDLESS = Path("/dev/zero")


def capped(function, argument, room=64):
    """Give the result or the error of a call that may take `room` MiB more than its imports did."""
    need_memory(room + 256)
    call = pickle.dumps((function, argument, room, CPU_SECONDS))
    done = subprocess.run([sys.executable, "-c", CHILD], input=call, capture_output=True, cwd=REPOSITORY)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def test_the_cap_holds():
    assert capped(bytearray, 100 << 20).startswith("MemoryError")


CONFIGS = {
    "nested more than 32 levels": "[" * 1_000_000,
    "more than 200,000 values": "a0: &a0 [x]\n"
    + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20)),
    "more than 16 MiB of text": f"a: &a {'x' * 100_000}\nb: &b [{'*a,' * 300}]\nc: [{'*b,' * 300}]",
    "` names more than 200,000 hosts": f'exporter: {{nodes: "n{"[1-999999999]" * 9}"}}',
    "the list names more than 200,000 hosts": "exporter:\n  nodes:\n" + "    - n[1-200000]\n" * 1000,
    "more than 253 characters": f'exporter: {{nodes: "{"n" * 100_000}[1-200000]"}}',
}


@pytest.mark.parametrize("message", CONFIGS)
def test_a_config(write, message):
    assert message in capped(load_config, write("c.yml", CONFIGS[message]), room=128)


def test_a_file_without_end():
    assert "larger than the limit of 1 MiB" in capped(load_config, ENDLESS)
    assert "larger than the limit of 256 MiB" in capped(read_series, ENDLESS, room=300)
    assert "longer than the limit of 2,000,000 characters" in capped(import_lines, ENDLESS)


def import_lines(path):
    return list(read_lines(str(path)))


def test_a_job_script(write):
    with (path := write("job.sh", "#!/bin/sh\n")).open("ab") as file:
        file.truncate(1 << 30)
    assert "larger than the limit of 4 MiB" in capped(read_script, path)


def rules(path):
    return load_groups(Config(), [path])


@pytest.mark.parametrize(
    ("rule", "message", "room"),
    [
        ({"expr": "(" * 100_000 + "up" + ")" * 100_000}, "more than 2000 parts", 64),
        ({"expr": "up", "annotations": {"a": "{{ if 1 }}" * 10_000}}, "nested more than 50 deep", 64),
        ({"model": {"path": str(ENDLESS), "inputs": {"a": "up"}, "above": 1}}, "limit of 256 MiB", 1000),
    ],
    ids=["expression", "template", "model"],
)
def test_a_rule(write, rule, message, room):
    assert message in capped(rules, write("r.yml", rule_file({"alert": "A", **rule})), room)


def in_a_loop(start, step):
    return f"{{{{ $a := {start} }}}}" + "{{ range $labels }}" * 3 + step + "{{ end }}" * 3 + "{{ $a }}"


def renderings(texts):
    return {Template(text).render({f"k{n}": "v" for n in range(20)}, 1.0, {}) for text in texts}


def test_a_templates_text():
    wide = '(printf "%999s" "")'
    texts = [
        in_a_loop(1, "x" * 100_000),
        in_a_loop(1, f"{{{{ {wide} }}}}"),
        in_a_loop('"x"', "{{ $a = print $a $a }}"),
        in_a_loop('"x"', '{{ $a = reReplaceAll "" $a $a }}'),
        in_a_loop('"\\\\"', "{{ $a = js $a }}"),
        in_a_loop('"2"', "{{ $a = (toTime 1814400).Format $a }}"),  # On the 22nd, each `2` becomes two.
        in_a_loop(1, "{{ $a = args $a $a }}"),
        f"{{{{ $a := print {wide} }}}}{{{{ print {'$a ' * 100_000} }}}}",
        f'{{{{ reReplaceAll ".+" "{"$0" * 12_000}" "{"x" * 24_000}" }}}}',
    ]
    assert capped(renderings, texts) == "{'<error expanding template: more than 50,000 characters or series>'}\n"


def matched(name):
    source, series = EmbeddedSource(), (("__name__", "m"), ("name", name))
    source.storage.append("m", "test", 0, {series: 1.0})
    unmatched = asyncio.run(source.instant('m{name!~"(a+)+"}', 0))
    text = '{{ match "^(a+)+$" $labels.name }} {{ reReplaceAll "^(a|aa)+$" "" $labels.name | len }}'
    return len(unmatched), Template(text).render(dict(series), 1.0, {})


def test_no_name_makes_a_regular_expression_backtrack():
    assert capped(matched, "a" * 255 + "!") == "(1, 'false 256')\n"


def suites(paths):
    return load_suites(paths, Config())


def test_rule_tests(write):
    many = write("a.yml", {"tests": [{"input_series": [{"series": "m", "values": "1x999999999999"}]}]})
    late = write("b.yml", {"tests": [{"promql_expr_test": [{"expr": "m", "eval_time": "99y"}]}]})
    said = capped(suites, [many, late])
    assert "samples, and the limit is 1,000,000" in said
    assert "evaluations, and the limit is 100,000" in said


WIDE = "timestamp,node," + ",".join(f"m{n}" for n in range(1000)) + "\n"
SERIES_FILES = {
    "unpacks to more than the limit of 256 MiB": lambda: gzip.compress(b"\n" * (1 << 20)) * 10_000,
    "10,000,000 lines": lambda: gzip.compress(b"\n" * (1 << 20)) * 20,
    "1,000,000 bytes": lambda: gzip.compress(b"," * (1 << 20)) * 20,
    "1,000,000 series": lambda: WIDE + "".join(f"1,n{n}{',1' * 1000}\n" for n in range(2000)),
}


@pytest.mark.parametrize("message", SERIES_FILES)
def test_a_series_file(write, message):
    assert message in capped(read_series, write("s.csv", SERIES_FILES[message]()), room=600)


def endless_poll(chunk):
    exchange = Exchange(Request(files=("/a",)), timeout=1)
    while True:
        exchange.receive(chunk)


def test_a_polls_reply():
    assert "larger than the limit of 128 MiB" in capped(endless_poll, b"x" * 65536, room=300)


def get(url):
    return asyncio.run(HttpClient().request("GET", Endpoint.model_validate(url), 200))


def test_a_reply_to_the_alerter():
    def pour(server):
        with suppress(OSError), server.accept()[0] as connection:
            connection.recv(65536)
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
            while True:
                connection.sendall(bytes(1 << 20))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=pour, args=(server,), daemon=True).start()
        assert "512 MiB" in capped(get, f"http://127.0.0.1:{server.getsockname()[1]}", room=1200)


def rendered(count):
    samples, chunks, dropped = Samples(), {}, Counter()
    metric, long = Metric("hpc_test", "gauge", "A test.", ("number", "text")), "x" * 1_000_000
    for number in range(count):
        samples.add(metric, 1, str(number), long)
    Renderer(Config(), dropped).render(samples, "n1", chunks, room=10)
    (text,) = chunks.values()
    return text.count("\n"), {len(line.split('"')[-2]) for line in text.splitlines()}, dict(dropped)


def test_labels_are_cut_and_series_beyond_the_budget_are_counted():
    assert capped(rendered, 100_000) == "(10, {256}, {'node_budget': 99990})\n"
