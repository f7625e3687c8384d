"""The image's own command and config, run with no image in a network of their own."""

import json
import re
from urllib.error import HTTPError

import pytest

from forewarn_common.config.settings import load_config
from tests.support.processes import FOREWARN, REPOSITORY, fetch, need_root, program, running, wait_for
from tests.support.slurm import network_of

ADDRESS = "192.0.2.1"


def test_the_default_command_serves_metrics_beyond_loopback_and_refuses_job_data(tmp_path):
    need_root()
    recipe = (REPOSITORY / "Dockerfile").read_text()
    copies = {place: REPOSITORY / source for source, place in re.findall(r"(?m)^COPY (\S+) (/\S+)$", recipe)}
    *command, config = json.loads(re.search(r"(?m)^CMD (.*)", recipe)[1])
    exporter, alerter = (f"http://{ADDRESS}:{port}" for port in re.search(r"(?m)^EXPOSE (.*)", recipe)[1].split())
    script = f'"$0" link set lo up && "$0" address add {ADDRESS}/32 dev lo && echo "in its network" && exec "$@"'
    argv = [program("unshare"), "--net", "sh", "-c", script, program("ip"), FOREWARN, *command, copies[config]]
    with running(argv, tmp_path / "log") as process:
        wait_for(lambda: "in its network" in process.output, "the network")
        with network_of(process.popen.pid):
            wait_for(lambda: b"\nhpc_node_load1{" in fetch(f"{exporter}/metrics"), "metrics")
            wait_for(lambda: fetch(f"{alerter}/-/ready"), "the alerter")
            for url in (f"{exporter}/api/v1/events", f"{alerter}/job?id=1", f"{alerter}/"):
                with pytest.raises(HTTPError, match="403"):
                    fetch(url)
    assert load_config(copies[config]).exporter.user_labels == "none"
