"""The files that `init` writes: forewarn's config, Prometheus' scrape config, and systemd's units."""

import json
import re
import stat
import sys
from collections.abc import Iterator
from pathlib import Path

from forewarn_common.config.settings import Config
from forewarn_exporter.init.survey import Machine, Slurm

DATA_DIR = "/var/lib/forewarn"
SSH_USER = "monitor"

ACCOUNT = "forewarn"

_EXEC_START = re.compile(r"^ExecStart=/usr/bin/env forewarn (\w+) .*", re.MULTILINE)


def forewarn_config(found: Machine) -> str:
    cluster = found.slurm.cluster if isinstance(found.slurm, Slurm) else ""
    lines = [
        "# Written by `forewarn init`. Every key is optional, and docs/configuration.md has them all.",
        "",
        "# A label on every series and alert. Remove it if Prometheus adds that label.",
        f"cluster: {_scalar(cluster)}" if cluster else "# cluster: hpc",
        "",
        "# Root and system accounts see everybody's jobs, and other accounts of this machine only their own.",
        "# List your administrators here, and Prometheus' account if it is `nobody` or comes from a directory.",
        '# admins: [ana, "@hpcadmin"]',
        "",
        "exporter:",
        *(f"  {line}".rstrip() for line in _exporter(found)),
        "",
        "alerter:",
        *(f"  {line}".rstrip() for line in _alerter(found)),
    ]
    return "\n".join(lines) + "\n"


def scrape_config(config: Config) -> str:
    lines = ["# Written by `forewarn init`. Add these jobs to Prometheus' config.", "scrape_configs:"]
    for job, settings in (("forewarn", config.exporter), ("forewarn-alerter", config.alerter)):
        lines += [f"  - job_name: {job}", f"    scrape_interval: {max(round(settings.interval), 1)}s"]
        if settings.web_config:
            lines.append("    # It has a `web_config`: add `scheme`, `tls_config` and `basic_auth` to match.")
        lines += ["    static_configs:", f'      - targets: ["{settings.listen.reachable}"]']
    return "\n".join(lines) + "\n"


def _exporter(found: Machine) -> Iterator[str]:
    yield "# A Prometheus on another machine needs `:10190`, and then the event feed needs a `web_config`."
    yield "listen: 127.0.0.1:10190"
    yield ""
    if isinstance(found.slurm, Slurm):
        yield "# Slurm's commands work here."
        yield "slurm: local"
    else:
        yield "# Slurm did not answer here, and is used once it does. To ask a login node, write `ssh://login1`."
        yield "slurm: auto"
    if found.environment:
        yield "# A service does not get these from your shell. They also apply over SSH."
        yield "environment:"
        yield from (f"  {name}: {_scalar(value)}" for name, value in found.environment.items())
    yield ""
    yield '# `local` is this machine. `slurm` is every node that Slurm lists; it and lists like "n[01-64]" use SSH.'
    yield "nodes: [local, slurm]" if found.key and isinstance(found.slurm, Slurm) else "nodes: [local]"
    yield from _ssh(found)
    yield ""
    if found.gpus:
        yield f"# nvidia-smi lists {found.gpus} here."
    yield "# GPUs are read on every node that has nvidia-smi or AMD's driver, unless you turn that off."
    yield "# collectors: {gpus: false}"
    yield ""
    yield "# These are watched only if you name them: docs/login-nodes.md, docs/quotas.md and docs/checks.md."
    yield '# login_nodes: "login[1-2]"'
    yield '# quotas: {folders: ["/scratch/projects/*"]}'
    yield '# checks: [{name: scratch, command: "test -w /scratch"}]'


def _ssh(found: Machine) -> Iterator[str]:
    yield "# docs/ssh.md sets up an account with no privileges on the nodes."
    if found.personal_key and not found.key:
        yield f"# {_scalar(str(found.personal_key))} is your own key. Give the service one that can do less."
    mark = "" if found.key else "# "
    yield f"{mark}ssh:"
    yield f"{mark}  user: {SSH_USER}"
    yield f"{mark}  key_file: {found.key.name if found.key else 'id_ed25519'}"
    known_hosts = "known_hosts: known_hosts  # Unset, /etc/ssh/ssh_known_hosts is used."
    yield f"{mark}  {known_hosts}" if found.known_hosts else f"{mark}  # {known_hosts}"


def _alerter(found: Machine) -> Iterator[str]:
    yield "listen: 127.0.0.1:10191"
    yield "# The units' StateDirectory. To try forewarn by hand, name a folder that you may write."
    yield f"data_dir: {DATA_DIR}"
    yield "# Add your own files, folders and wildcards."
    yield "rules: [builtin]"
    yield ""
    yield "# It must scrape forewarn: see prometheus-scrape.yml. Unset, the alerter scrapes the exporter itself."
    yield f"prometheus: {_scalar(found.prometheus)}" if found.prometheus else "# prometheus: http://127.0.0.1:9090"
    yield ""
    yield "# Every peer. With neither this nor `notify`, alerts only go to the log."
    yield "alertmanagers:" if found.alertmanagers else "# alertmanagers: [http://127.0.0.1:9093]"
    yield from (f"  - {_scalar(url)}" for url in found.alertmanagers)
    yield "# notify: {urls_file: notify-urls}  # E-mail, Slack and webhooks, with no Alertmanager."
    yield ""
    yield "# For the links in alerts. Unset, those to the runbook lead to `listen`, and none leads to a dashboard."
    yield "# external_url: https://monitor.example.org"
    yield "# grafana_url: https://grafana.example.org"


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"(?!(?i:null)$)[\w/](?:[\w/.:-]*[\w/])?", text, re.ASCII)
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())


def own_command() -> list[str]:
    """Return words that start this installation, whatever PATH is."""
    script = Path(sys.argv[0]).absolute()
    return [str(script)] if script.name == "forewarn" else [sys.executable, "-P", "-m", "forewarn"]


def units(command: list[str], config: Path) -> dict[str, str]:
    """Return the bundled units by name, with this installation's paths in them."""

    def exec_start(match: re.Match[str]) -> str:
        # systemd expands variables in the arguments, but not in the program's path.
        arguments = [word.replace("$", "$$") for word in (*command[1:], match[1], "--config", str(config))]
        return "ExecStart=" + " ".join(map(_quoted, (command[0], *arguments)))

    here = Path(__file__).parent
    # A wheel has them inside the package. A checkout has them at the top.
    folder = here / "systemd" if (here / "systemd").is_dir() else here.parents[2] / "systemd"
    return {file.name: _EXEC_START.sub(exec_start, file.read_text()) for file in sorted(folder.glob("*.service"))}


def obstacles(*paths: Path) -> Iterator[str]:
    """Say why the units might not reach these files."""
    for path in paths:
        folders = [*reversed(path.parents), *reversed(path.resolve().parents)]
        if any(path.is_relative_to(folder) for folder in ("/tmp", "/var/tmp")):
            yield f"{path} is in a temporary folder, which the alerter's unit hides"
        elif closed := next(filter(_is_closed, folders), None):
            yield f"check that the account {ACCOUNT} may enter {closed}, which is on the way to {path}"


def _is_closed(folder: Path) -> bool:
    return not folder.stat().st_mode & stat.S_IXOTH


def _quoted(word: str) -> str:
    word = word.replace("%", "%%")
    return word if re.fullmatch(r"[\w/.%$+-]+", word) else '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
