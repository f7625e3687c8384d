"""Where results go: standard output, and files that exist already."""

import subprocess
from pathlib import Path

import pytest

from forewarn_common.output_files import write_output
from tests.support.histories import store_of, synthetic_jobs
from tests.support.processes import FOREWARN, forewarn


def shell(script, *arguments):
    return subprocess.run(["sh", "-c", script, FOREWARN, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('"$0" jobs --db "$1" >/dev/full', "no space left on device"),
        ('"$0" export rules >/dev/full', "no space left on device"),
        ('"$0" jobs --db "$1" >&-', "it is closed"),
    ],
)
def test_standard_output_that_fails_is_named(tmp_path, script, cause):
    done = shell(script, store_of(tmp_path, synthetic_jobs(500)))
    assert (done.returncode, done.stderr.splitlines()[:-1]) == (2, [f"standard output: cannot be written: {cause}"])


def test_a_file_that_is_replaced_keeps_its_permissions(tmp_path, write):
    (out := write("out.json", "old")).chmod(0o600)
    assert forewarn("export", "ocel", "--db", store_of(tmp_path, synthetic_jobs(5)), "--out", out).returncode == 0
    assert (out.stat().st_mode & 0o777, out.read_text()[0]) == (0o600, "{")


def test_a_file_behind_a_descriptor_is_added_to(write):
    with (log := write("log", "before\n")).open("a") as file:
        write_output(Path(f"/dev/fd/{file.fileno()}"), b"after\n")
    assert log.read_text() == "before\nafter\n"


def test_predictions_do_not_replace_the_model(tmp_path, write):
    model, store = write("m.onnx", "a model"), store_of(tmp_path, [])
    done = forewarn("evaluate", "job-failure", "--db", store, "--model", model, "--predictions", model)
    assert (done.returncode, "is also what is being read" in done.stderr) == (2, True)


def test_a_name_that_is_not_utf_8_is_refused(tmp_path):
    done = forewarn("import", "-", "--db", tmp_path / "a.db", "--cluster", "caf\udce9", input="")
    assert (done.returncode, "--cluster: is not valid" in done.stderr) == (2, True)


def test_check_refuses_a_file_for_the_data_folder(write):
    done = forewarn("check", "--config", write("c.yml", {"alerter": {"data_dir": "c.yml"}}))
    assert (done.returncode, "c.yml is a file" in done.stderr) == (2, True)
