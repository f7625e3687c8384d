"""The model of docs/architecture.md, added as described there to a copy of the alerter."""

import json
import os
import re
import shutil
import sys

import yaml

from tests.support.processes import REPOSITORY, fetch, forewarn, free_port, running, wait_for

SECTION = (REPOSITORY / "docs/architecture.md").read_text().split("## Adding a model\n")[1].split("\n## ")[0]
HEADER = "timestamp,node,hpc_node_load1,hpc_node_temperature_celsius\n"


def add_the_model(folder):
    package = shutil.copytree(REPOSITORY / "alerting/forewarn_alerting", folder / "alerting/forewarn_alerting")
    (folder / "rules").symlink_to(REPOSITORY / "rules")
    (package / "models/hot_node").mkdir()
    for name, text in [("hot_node/__init__.py", ""), *re.findall(r"(?s)```python\n# (\S+)\n(.*?)```", SECTION)]:
        (package / "models" / name).write_text(text)
    (line,) = re.findall(r"add `(.*?)` to the list", SECTION)
    registry = package / "models/registry.py"
    registry.write_text(registry.read_text().replace("_REGISTERED = (", f"_REGISTERED = ({line}"))
    return os.environ | {"PYTHONPATH": str(package.parent)}


def test_a_model_is_one_folder_and_one_line(site, write, tmp_path):
    env = add_the_model(tmp_path / "copy")

    def output_of(*arguments):
        done = forewarn(*arguments, env=env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    calm = write("calm.csv", HEADER + "".join(f"{60 * load},n1,{load},{40 + 2 * load}\n" for load in range(20)))
    today = write("today.csv", HEADER + "".join(f"{60 * step},n1,5,50\n{60 * step},n2,5,80\n" for step in range(3)))
    model, port = write("data/models/hot-node.onnx", ""), free_port()
    site.rules = yaml.safe_load(re.search(r"(?s)```yaml\n(.*?)```", SECTION)[1])["groups"][0]["rules"]
    site.alerter |= {"data_dir": "data", "exporters": [f"http://127.0.0.1:{port}"]}
    config = site.save()

    assert "Trained on 20 samples" in output_of("train", "hot-node", "--series", calm, "--out", model)
    assert "n2,0.0,30.0\n" in output_of("score", model, "--series", today)
    assert f"{model}: valid" in output_of("check", "--config", config)
    episode = json.loads(output_of("backtest", "--config", config, "--series", today, "--output", "jsonl"))
    assert episode["labels"] == {"node": "n2"}

    metrics = write("served/metrics", 'hpc_node_load1{node="n2"} 5\nhpc_node_temperature_celsius{node="n2"} 80\n')
    server = [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "-d", metrics.parent, str(port)]
    with running(server, tmp_path / "server.log"):
        wait_for(lambda: fetch(f"http://127.0.0.1:{port}/metrics"), "the metrics")
        site.start("alerter", env=env)
        alert = wait_for(lambda: site.alerts().get("NodeHotterThanItsLoad"), "the alert")
    assert alert["annotations"]["summary"] == "n2 is too hot for its load: it is at 80 °C"
