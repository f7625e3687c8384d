"""A real Prometheus and Alertmanager, and a webhook for Alertmanager to call. All on loopback."""

import json
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

from tests.support.processes import fetch, fetch_json, free_port, program, running, wait_for
from tests.support.versions import assert_release, old


@contextmanager
def http_server(respond):
    """Serve `respond(path, body) -> (status, body)`, and yield the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, body = respond(self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response_only(status)  # With no Date, which a test's own clock would differ from.
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            self.do_POST()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Webhook:
    def __init__(self):
        self.url = None
        self.alerts = []

    def seen(self, status, alertname, **labels):
        wanted = {"alertname": alertname, **labels}.items()
        return [alert for alert in self.alerts if alert["status"] == status and wanted <= alert["labels"].items()]

    def wait_for(self, status, alertname, **labels):
        return wait_for(lambda: self.seen(status, alertname, **labels), f"{alertname} {labels} {status}")[0]


@contextmanager
def webhook():
    hook = Webhook()

    def receive(_, body):
        hook.alerts += json.loads(body)["alerts"]
        return 200, b""

    with http_server(receive) as hook.url:
        yield hook


def assert_alertmanager(version, url):
    assert_release("alertmanager", version, fetch_json(f"{url}/api/v2/status")["versionInfo"]["version"])


def assert_prometheus(version, url):
    assert_release("prometheus", version, fetch_json(f"{url}/api/v1/status/buildinfo")["data"]["version"])


@contextmanager
def alertmanager(folder, hook, port=None, version=old):
    with alertmanager_process(folder, hook, ["--cluster.listen-address="], port, version) as (url, _):
        yield url


@contextmanager
def alertmanager_process(folder, hook, flags, port=None, version=old):
    """Yield the URL and the process."""
    address = f"127.0.0.1:{port or free_port()}"
    config = {
        "route": {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
        "receivers": [{"name": "hook", "webhook_configs": [{"url": hook.url}]}],
    }
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    argv = [
        *version("prometheus-alertmanager"),
        f"--config.file={folder}/alertmanager.yml",
        f"--storage.path={folder}/alertmanager",
        f"--web.listen-address={address}",
        *flags,
    ]
    with running(argv, folder / "alertmanager.log") as process:
        wait_for(lambda: fetch(f"http://{address}/-/ready"), "Alertmanager")
        assert_alertmanager(version, f"http://{address}")
        yield f"http://{address}", process


def _write_scrape_config(path, scrape):
    targets = [{"targets": [scrape]}] if isinstance(scrape, str) else scrape
    jobs = [{"job_name": "forewarn", "honor_labels": targets is scrape, "static_configs": targets}] if scrape else []
    path.write_text(yaml.safe_dump({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}))


@contextmanager
def prometheus(folder, scrape=None, backfill=None, version=old):
    """`scrape` is a host and port, or `static_configs`. `backfill` is OpenMetrics text to start with."""
    address = f"127.0.0.1:{free_port()}"
    _write_scrape_config(folder / "prometheus.yml", scrape)
    if backfill:
        (folder / "backfill.txt").write_text(backfill + "# EOF\n")
        promtool("tsdb", "create-blocks-from", "openmetrics", folder / "backfill.txt", folder / "tsdb", version=version)
    argv = [
        *version("prometheus"),
        f"--config.file={folder}/prometheus.yml",
        f"--storage.tsdb.path={folder}/tsdb",
        "--storage.tsdb.retention.time=100y",
        "--web.enable-remote-write-receiver",
        f"--web.listen-address={address}",
    ]
    with running(argv, folder / "prometheus.log"):
        wait_for(lambda: fetch(f"http://{address}/-/ready"), "Prometheus")
        assert_prometheus(version, f"http://{address}")
        yield f"http://{address}"


@contextmanager
def victoria_metrics(folder, scrape=None):
    """Its queries have their default settings, as at a site."""
    address = f"127.0.0.1:{free_port()}"
    _write_scrape_config(folder / "victoria-metrics.yml", scrape)
    argv = [
        program("victoria-metrics"),
        f"-promscrape.config={folder}/victoria-metrics.yml",
        f"-storageDataPath={folder}/victoria-metrics",
        "-retentionPeriod=100y",
        f"-httpListenAddr={address}",
    ]
    with running(argv, folder / "victoria-metrics.log"):
        wait_for(lambda: fetch(f"http://{address}/health"), "VictoriaMetrics")
        yield f"http://{address}"


def remote_write(url, samples):
    """Store times and packed doubles, by label pairs. Unlike a back-fill, this can carry staleness markers."""
    for time in sorted({time for series in samples.values() for time, _ in series}):
        now = {labels: [(time, value)] for labels, series in samples.items() if (value := dict(series).get(time))}
        remote_write_at_once(url, now)


def remote_write_at_once(url, samples):
    """Prometheus would refuse those that are far behind the others."""

    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def field(number, content):
        return bytes([number << 3 | 2]) + varint(len(content)) + content

    message = b"".join(
        field(
            1,
            b"".join(field(1, field(1, name.encode()) + field(2, text.encode())) for name, text in labels)
            + b"".join(field(2, b"\x09" + value + b"\x10" + varint(round(1000 * time))) for time, value in series),
        )
        for labels, series in samples.items()
    )
    # Snappy, as one literal.
    body = varint(len(message)) + b"\xfc" + (len(message) - 1).to_bytes(4, "little") + message
    fetch(f"{url}/api/v1/write", {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}, body=body)


def promtool(*arguments, stdin=None, version=old):
    done = subprocess.run([*version("promtool"), *map(str, arguments)], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@contextmanager
def behind_web_config(folder, name, web_config, is_ready):
    """Run `prometheus` or `alertmanager` with TLS or passwords, and yield its port."""
    port = free_port()
    config = {"route": {"receiver": "none"}, "receivers": [{"name": "none"}]} if name == "alertmanager" else {}
    (folder / f"{name}.yml").write_text(yaml.safe_dump(config))
    (folder / f"{name}-web.yml").write_text(yaml.safe_dump(web_config))
    argv = [
        program(f"prometheus-{name}", name),
        f"--config.file={folder}/{name}.yml",
        f"--web.config.file={folder}/{name}-web.yml",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    if name == "alertmanager":
        argv += [f"--storage.path={folder}/{name}", "--cluster.listen-address="]
    else:
        argv += [f"--storage.tsdb.path={folder}/{name}"]
    with running(argv, folder / f"{name}.log"):
        wait_for(lambda: is_ready(port), name)
        yield port
