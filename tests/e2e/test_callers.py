"""The lab's users call real servers, and prove who they are with its munged."""

import json
import os
import signal
import subprocess
from pathlib import Path
from urllib.error import HTTPError

import pytest

from forewarn_alerting.hint.client import PATH
from forewarn_common.net import munge
from tests.cli.test_web_config import USERS
from tests.support.processes import fetch, free_port, program, running, wait_for
from tests.support.slurm import as_user

BOB, CAROL = 61002, 61003


def acting_as(lab, user):
    return [*lab.inside, "setpriv", f"--reuid={user}", f"--regid={lab.run('id', '-g', user).strip()}", "--init-groups"]


def call(lab, user, url, body=None):
    posting = ["--data-binary", body] if body else []
    argv = [*acting_as(lab, user), program("curl"), "-qs", "--noproxy", "*", "-w", "%{http_code}", *posting, url]
    output = subprocess.run(argv, capture_output=True, text=True, check=True).stdout
    return int(output[-3:]), output[:-3]


def test_only_the_trusted_read_of_other_users_or_change_anything(lab, site, tmp_path, write):
    job = lab.submit("sleep 600")
    site.exporter["slurm"], site.alerter["data_dir"] = "local", str(tmp_path / "data")
    process = site.start("run", prefix=lab.inside)
    metrics, firing = f"{site.exporter_url}/metrics", f"{site.alerter_url}/api/v1/pair/firing"
    wait_for(lambda: f'job_id="{job}",user="alice"' in call(lab, "daemon", metrics)[1], "alice's job")

    closed = [f"{site.exporter_url}/api/v1/{route}" for route in ("events", "targets", "inventory", "executables")]
    closed += [f"{site.alerter_url}/{route}" for route in ("metrics", "api/v1/alerts", "api/v1/rules")]
    for user, url in ((user, url) for user in ("bob", "nobody") for url in (metrics, *closed)):
        status, text = call(lab, user, url)
        assert (status, "`admins`" in text, "alice" in text) == (403, True, False), url
    assert [call(lab, "bob", f"{site.alerter_url}/{route}")[0] for route in ("-/ready", "runbook")] == [200, 200]
    assert "refused /metrics to the account bob" in process.output

    assert call(lab, "nobody", firing, '[[["alertname", "Loaded"]]]')[0] == 403
    with pytest.raises(OSError, match=r"413|pipe|reset"):
        fetch(firing, body=b"[" + b"[]," * (2 << 20) + b"[]]")
    assert not (tmp_path / "data/paired").exists()

    questions = [json.dumps({"user": user}) for user in ("bob", "alice")]
    wait_for(lambda: call(lab, "bob", site.alerter_url + PATH, questions[0])[0] == 200, "bob's hint")
    assert call(lab, "bob", site.alerter_url + PATH, questions[1])[0] == 403

    inside = int(Path(f"/proc/{process.popen.pid}/task/{process.popen.pid}/children").read_text())
    for admins, let_in in ((["@carol", "@gone", BOB], {"bob", "carol"}), (["alice"], {"alice"})):
        before = process.output.count("Reloaded")
        write("c.yml", {"admins": admins, "exporter": site.exporter, "alerter": site.alerter})
        os.kill(inside, signal.SIGHUP)
        wait_for(lambda before=before: process.output.count("Reloaded") > before, "the reload")
        assert {user for user in ("alice", "bob", "carol") if call(lab, user, metrics)[0] == 200} == let_in


@pytest.fixture
def guarded(lab, tmp_path):
    """An alerter that runs as carol, and asks for a password."""
    folder, listen = lab.folder / "guarded", f"127.0.0.1:{free_port()}"
    folder.mkdir()
    os.chown(folder, CAROL, -1)
    (folder / "web.yml").write_text(json.dumps(USERS))
    alerter = {"listen": listen, "web_config": "web.yml", "data_dir": "data", "exporters": [f"http://{listen}/none"]}
    (folder / "c.yml").write_text(json.dumps({"alerter": alerter}))
    with running([*as_user(lab, "carol"), "alerter", "--config", folder / "c.yml"], tmp_path / "log"):
        wait_for(lambda: fetch(f"http://{listen}/-/ready"), "the alerter")
        yield f"http://{listen}"


def test_hint_proves_who_asks_with_munge(lab, guarded, monkeypatch):
    script = lab.folder / "work/job.sh"
    script.write_text("#!/bin/sh\ntrue\n")

    def hint(*options, url=guarded):
        argv = [*as_user(lab, "bob"), "hint", "--url", url, *options, script]
        done = subprocess.run(argv, capture_output=True, text=True, check=True)
        return done.stdout + done.stderr

    wait_for(lambda: "risk of failing" in hint(), "a hint with no password")
    assert "The account bob may see only its own jobs" in hint("--user", "alice")
    assert "risk of failing" in hint("--user", "alice", url=guarded.replace("//", "//ana:secret@"))

    def status(credential, body, path=PATH):
        try:
            fetch(guarded + path, {"Authorization": f"MUNGE {credential}"}, body=body)
        except HTTPError as error:
            return error.code
        return 200

    # From here on, root asks.
    monkeypatch.setenv("SLURM_CONF", str(lab.folder / "slurm.conf"))
    own, other = b'{"user": "root"}', b'{"user": "alice"}'
    credential = munge.make_credential(PATH, own, CAROL)
    with pytest.raises(munge.MungeError, match="Unauthorized"):
        munge.sender_of(credential, PATH, own)
    assert [status(credential, own) for _ in range(2)] == [200, 403]
    assert status(munge.make_credential(PATH, own, CAROL), own + b" ") == 403
    assert status(munge.make_credential(PATH, other, CAROL), other) == 403
    assert status(munge.make_credential("/metrics", b"", CAROL), None, "/metrics") == 401
    assert status("nonsense", own) == 403
