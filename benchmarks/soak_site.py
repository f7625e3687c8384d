"""The site that the soak runs on, and the faults that it can be given."""

import os
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import yaml

from forewarn_alerting.store.schema import FORMAT_VERSION
from forewarn_alerting.store.store import FILE_NAME, write_store
from tests.support.alerting import rule_file
from tests.support.breakage import (
    OwnClock,
    damage_table,
    descendants,
    flood_alertmanager,
    has_ended,
    query,
    small_disk,
    trainers,
)
from tests.support.exposition import Scrape
from tests.support.histories import record, synthetic_jobs
from tests.support.monitoring import http_server, webhook
from tests.support.processes import FOREWARN, fetch, forewarn, free_port, program, running, wait_for
from tests.support.slurm import slurm_lab
from tests.support.sshd import FAULTY_LOGIN, make_key, sshd

INTERVAL, FLOOD = 2, 10_000
STEADY = (
    {"alert": "Drained", "expr": 'hpc_slurm_node_flag{flag="drain"}'},
    {"alert": "Loaded", "expr": 'hpc_node_load1{node="n1"} >= 0'},
)
"""These are true throughout."""
RULES = rule_file(*STEADY, {"alert": "Flood", "expr": "soak_flood"})
# The embedded source keeps samples for as long as rules look back, so these look back for less than the soak lasts.
EMBEDDED_RULES = rule_file(
    *STEADY,
    {"alert": "Busy", "expr": "rate(hpc_job_cpu_seconds_total[1m]) > 100"},
    {"alert": "Leaking", "expr": "hpc_job_memory_bytes", "forecast": {"reaches": 1e12, "within": "2m", "window": "2m"}},
)
SIGNS = {
    "slurmctld": ("exporter", "hpc_slurm_up", {}),
    "slurmdbd": ("exporter", "forewarn_collector_up", {"collector": "slurm_accounting"}),
    "sshd": ("exporter", "hpc_node_up", {}),
    "Prometheus": ("alerter", "forewarn_rule_up", {}),
    "Alertmanager": ("alerter", "forewarn_alertmanager_up", {}),
}
"""Where each server's absence shows as a 0."""


def _name_of(pid):
    return Path(f"/proc/{pid}/comm").read_text().strip()


class Daemon:
    """A server of the soak's own, known by its process ids."""

    def __init__(self, start, argv, pid):
        self._start, self._argv, self._pid = start, argv, pid

    def _send(self, number, pids):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def _listener(self):
        """sshd is a child of what entered the lab."""
        return next(pid for pid in (self._pid, *descendants(self._pid)) if _name_of(pid) == "sshd")

    def drop_sessions(self):
        """For sshd."""
        self._send(signal.SIGKILL, descendants(self._listener()))

    @contextmanager
    def frozen(self, *, sessions=True):
        pids = [self._pid, *descendants(self._pid)] if sessions else [self._listener()]
        self._send(signal.SIGSTOP, pids)
        try:
            yield
        finally:
            self._send(signal.SIGCONT, reversed(pids))

    @contextmanager
    def stopped(self):
        pids = [self._pid, *descendants(self._pid)]
        self._send(signal.SIGTERM, pids)
        # nsenter stops itself on learning that its child has stopped, which can be after both were thawed.
        self._send(signal.SIGCONT, pids)
        wait_for(lambda: all(map(has_ended, pids)), "a daemon to stop")
        yield
        self._pid = self._start(self._argv).popen.pid


class Soak:
    def __init__(self, stack, folder, retention):
        self._stack, self._folder, self._is_flooding = stack, folder, False
        self.lab, self.hook = stack.enter_context(slurm_lab()), stack.enter_context(webhook())
        self.disk, self.clock = stack.enter_context(small_disk(folder / "disk", "64m")), OwnClock(folder)
        self.store = self.disk.folder / "data" / FILE_NAME
        self.addresses = {
            name: f"127.0.0.1:{free_port()}" for name in ("exporter", "alerter", "embedded", "prometheus")
        }
        self.stores = {"alerter": self.store, "embedded": folder / "embedded" / FILE_NAME}
        self.recorded = {name: {} for name in self.stores}
        """The ends of the jobs that have been seen in each store, which prunes them later."""
        self.lost, self._retention = set(), retention
        self.manager, manager = stack.enter_context(flood_alertmanager(folder, self.hook))
        environment, names = {"SLURM_CONF": self.lab.folder / "slurm.conf"}, ("lab", "n1", "n2", "g1")
        (home := self.lab.folder / "ssh").mkdir()
        (home / "login").write_text(FAULTY_LOGIN)
        self._reply_fault = home / "fault"
        self._reply_fault.write_text("")
        options = [f"ForceCommand=exec sh {home}/login"]
        ssh = stack.enter_context(
            sshd(home, port=22, environment=environment, names=names, prefix=self.lab.inside, options=options)
        )
        self._known_hosts = ssh.known_hosts
        servers = {"sshd": ssh.process, "Prometheus": self._prometheus(), "Alertmanager": manager}
        self.daemons = {name: self._slurm_daemon(name) for name in ("slurmctld", "slurmdbd")} | {
            name: Daemon(self._start, process.argv, process.popen.pid) for name, process in servers.items()
        }
        self._config = self._write_config(ssh.settings, retention)
        self.lab.run("scontrol", "update", "node=n2", "state=drain", "reason=soak")
        self.exporter = self._start([*self.lab.inside, FOREWARN, "exporter", "--config", self._config])
        self._start_alerter()
        config = self._folder / "embedded.yml"
        self.embedded = self._start([*self.clock.prefix, FOREWARN, "alerter", "--config", config], "embedded")
        for name in (rule["alert"] for rule in STEADY):
            self.hook.wait_for("firing", name)
            wait_for(lambda name=name: f"FIRING {name}" in self.embedded.output, f"{name} on the embedded source")

    def _start(self, argv, log="servers"):
        return self._stack.enter_context(running(argv, self._folder / f"{log}.log"))

    def _start_alerter(self):
        self.alerter = self._start([*self.clock.prefix, FOREWARN, "alerter", "--config", self._config], "alerter")
        wait_for(lambda: fetch(f"http://{self.addresses['alerter']}/-/ready"), "the alerter")

    def _slurm_daemon(self, name):
        pid = next(
            pid
            for pid in descendants((self.lab.folder / "pid").read_text().strip())
            if not has_ended(pid) and _name_of(pid) == name
        )
        return Daemon(self._start, [*self.lab.inside, name, "-D"], pid)

    def _prometheus(self):
        flood = "".join(f'soak_flood{{number="{number}"}} 1\n' for number in range(FLOOD)).encode()
        url = self._stack.enter_context(http_server(lambda *_: (200, flood if self._is_flooding else b"")))
        targets = {"forewarn": self.addresses["exporter"], "forewarn-alerter": self.addresses["alerter"]}
        jobs = [
            {"job_name": name, "static_configs": [{"targets": [address]}]}
            for name, address in (targets | {"flood": url.removeprefix("http://")}).items()
        ]
        (path := self._folder / "prometheus.yml").write_text(
            yaml.safe_dump({"global": {"scrape_interval": f"{INTERVAL}s"}, "scrape_configs": jobs})
        )
        flags = [f"--storage.tsdb.path={self._folder}/tsdb", f"--web.listen-address={self.addresses['prometheus']}"]
        return self._start([program("prometheus"), f"--config.file={path}", *flags])

    def _write_config(self, ssh, retention):
        exporter = {"slurm": "ssh://lab", "nodes": "slurm", "ssh": ssh, "slow_interval": "10s", "timeout": "5s"}
        alerter = {"data_dir": str(self.store.parent), "retention": f"{retention}s", "rules": ["builtin", "rules.yml"]}
        alerter |= {"prometheus": f"http://{self.addresses['prometheus']}", "alertmanagers": [self.manager]}
        alerter["exporters"] = [f"http://{self.addresses['exporter']}"]
        config = {
            name: settings | {"listen": self.addresses[name], "interval": f"{INTERVAL}s"}
            for name, settings in (("exporter", exporter), ("alerter", alerter))
        }
        embedded = {name: config["alerter"][name] for name in ("retention", "exporters", "interval")}
        embedded |= {"listen": self.addresses["embedded"], "data_dir": "embedded", "rules": ["embedded-rules.yml"]}
        (self._folder / "embedded.yml").write_text(yaml.safe_dump({"cluster": "lab", "alerter": embedded}))
        (self._folder / "embedded-rules.yml").write_text(yaml.safe_dump(EMBEDDED_RULES))
        (self._folder / "rules.yml").write_text(yaml.safe_dump(RULES))
        (path := self._folder / "forewarn.yml").write_text(yaml.safe_dump({"cluster": "lab", **config}))
        return path

    def metrics(self, name="alerter"):
        return Scrape(fetch(f"http://{self.addresses[name]}/metrics"))

    def _wait_for_metric(self, name, value, **labels):
        wait_for(lambda: (self.metrics().value(name, **labels) or 0) == value, f"{name} to be {value}", 120)

    def is_well(self):
        # The metrics lag. A slurmctld that is still starting would not survive slurmdbd's turn.
        if subprocess.run([*self.lab.inside, "sh", "-c", "sinfo && sacct -X"], capture_output=True).returncode:
            return False
        scrapes = self.metrics("exporter"), self.metrics(), self.metrics("embedded")
        names = ("hpc_slurm_up", "hpc_node_up", "forewarn_rule_up", "forewarn_store_up", "forewarn_feed_up")
        names += ("forewarn_alertmanager_up", "forewarn_model_file_up")
        return all(sample.value for scrape in scrapes for sample in scrape.samples if sample.name in names)

    def faults(self):
        # The store is damaged after the flood, whose resolved alerts would otherwise leave it in the last stretch.
        own = (self.flood, self.damaged_store, self.kill, self.kill_in_training, self.full_disk, self.second_process)
        faults = {fault.__name__.replace("_", " "): fault for fault in (*own, self.damaged_model)}
        faults |= {f"clock {step:+} s": partial(self.stepped_clock, step) for step in (7200, -7200)}
        for name, daemon in self.daemons.items():
            for how, fault in (("frozen", daemon.frozen), ("stopped", daemon.stopped)):
                faults[f"{name} {how}"] = partial(self._until_felt, fault, *SIGNS[name])
        faults |= {"silent node": self.silent_node, "changed host key": self.changed_host_key}
        return faults | {f"{kind} reply": partial(self.bad_reply, kind) for kind in ("cut", "endless")}

    @contextmanager
    def _until_felt(self, fault, process, metric, labels):
        with fault():
            wait_for(
                lambda: any(not each.value for each in self.metrics(process).select(metric, **labels)), metric, 120
            )
            yield

    def _wait_for_exporter_to_say(self, text):
        known = len(self.exporter.output)
        self.daemons["sshd"].drop_sessions()
        wait_for(lambda: text in self.exporter.output[known:], f"the exporter to say {text!r}", 120)

    @contextmanager
    def silent_node(self):
        with self.daemons["sshd"].frozen(sessions=False):
            self._wait_for_exporter_to_say("no answer to SSH")
            yield

    @contextmanager
    def changed_host_key(self):
        known = self._known_hosts.read_text()
        self._known_hosts.write_text(f"{known.split()[0]} {make_key(self._folder / 'another-key')}")
        self._wait_for_exporter_to_say("its host key is unknown or has changed")
        yield
        self._known_hosts.write_text(known)

    @contextmanager
    def bad_reply(self, kind):
        self._reply_fault.write_text(kind)
        self._wait_for_exporter_to_say("the reply was cut short" if kind == "cut" else "unreachable: ")
        yield
        self._reply_fault.write_text("")

    @contextmanager
    def flood(self):
        self._is_flooding = True
        self._wait_for_metric("forewarn_firing_alerts", FLOOD, alertname="Flood")
        yield
        self._is_flooding = False
        self._wait_for_metric("forewarn_firing_alerts", 0, alertname="Flood")

    @contextmanager
    def kill(self):
        self.alerter.stop()
        yield
        self._start_alerter()

    @contextmanager
    def damaged_store(self):
        with self.kill():
            damage_table(self.store, "alerts")
        self._wait_for_metric("forewarn_store_damaged_files", 1)
        yield

    @contextmanager
    def kill_in_training(self):
        now = int(time.time())
        times = {"submit": now - 3, "start": now - 2, "end": now - 1}
        with write_store(self.store) as opened:
            record(opened, [job._replace(**times) for job in synthetic_jobs(600)], "synthetic")
        children = wait_for(lambda: trainers(self.alerter.popen.pid), "a training")
        with self.kill():
            wait_for(lambda: all(map(has_ended, children)), "the training to end")
            yield

    @contextmanager
    def full_disk(self):
        with closing(sqlite3.connect(self.store)) as reader, closing(sqlite3.connect(self.store)) as writer:
            # SQLite needs no room until its -wal has to grow, which a reader brings about.
            reader.execute("BEGIN").execute("SELECT count(*) FROM jobs")
            self.disk.fill()
            with suppress(sqlite3.Error):
                while True:
                    writer.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._wait_for_metric("forewarn_store_up", 0)
            yield
        self.disk.free()

    @contextmanager
    def second_process(self):
        settings = {"listen": f"127.0.0.1:{free_port()}", "data_dir": str(self.store.parent)}
        (path := self._folder / "second.yml").write_text(yaml.safe_dump({"alerter": settings}))
        assert "another forewarn is using" in forewarn("alerter", "--config", path, timeout=60).stderr
        yield

    @contextmanager
    def damaged_model(self):
        (path := self.store.parent / "models/job-failure.onnx").parent.mkdir(exist_ok=True)
        path.write_text("damaged")
        wait_for(lambda: self.metrics().value("forewarn_model_file_up", model="job-failure") == 0, "the model's fault")
        yield
        path.unlink()

    @contextmanager
    def stepped_clock(self, step):
        self.clock.set(step)
        yield
        self.clock.set(0)

    def sample(self):
        """By what is measured and its unit."""
        found = {}
        # The exporter is a child of what entered the lab.
        pids = {"exporter": descendants(self.exporter.popen.pid)[0]}
        for name, pid in (pids | {"alerter": self.alerter.popen.pid, "embedded": self.embedded.popen.pid}).items():
            proc = Path(f"/proc/{pid}")
            found[name, "MiB"] = int((proc / "status").read_text().partition("VmRSS:")[2].split()[0]) / 1024
            found[name, "files"] = len(list((proc / "fd").iterdir()))
            found[name, "series"] = len(self.metrics(name).samples)
        used = "(page_count - freelist_count) * page_size / 1024"
        for name, store in self.stores.items():
            found[name, "KiB"] = number(
                store, f"SELECT {used} FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
            )
            tables = query(store, "SELECT name FROM sqlite_master WHERE type = 'table'")
            found[name, "rows"] = sum(number(store, f"SELECT count(*) FROM {table}") for (table,) in tables)
            ended = dict(query(store, "SELECT job_id, end FROM jobs WHERE cluster = 'lab' AND end IS NOT NULL"))
            young = {job for job, end in self.recorded[name].items() if time.time() - end < self._retention}
            self.lost |= young - ended.keys()
            self.recorded[name] |= ended
        return found


def number(store, sql):
    return query(store, sql)[0][0]
