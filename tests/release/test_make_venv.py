"""`tools/make-venv` on a PATH of stand-ins: this Python, made to give another version or to lack a module."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.processes import REPOSITORY, program

# It records its name in the environment that it makes. Leaving out pip saves seconds.
STAND_IN = """#!{python} -I
import pathlib, platform, sys, venv
if sys.argv[1] == "-m":
    venv.create(sys.argv[3], symlinks=True)
    pathlib.Path(sys.argv[3], "made-by").write_text(pathlib.Path(__file__).name)
    sys.exit({lacks!r} == "luck")
platform.python_version = lambda: {version!r}
sys.version_info, sys.executable, sys.modules[{lacks!r}] = {numbers}, __file__, None
exec(sys.argv[2] if sys.argv[1] == "-c" else "print('Python', platform.python_version())")
"""
RHEL_8 = 'ID="rhel"\nID_LIKE="fedora"\nVERSION_ID="8.10"'
ROCKY_9 = 'ID="rocky"\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.6"'
CENTOS_7 = 'ID="centos"\nID_LIKE="rhel fedora"\nVERSION_ID="7"'
UBUNTU_22 = 'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="22.04"\nVERSION_CODENAME=jammy\nUBUNTU_CODENAME=jammy'
DEBIAN_11 = 'ID=debian\nVERSION_ID="11"\nVERSION_CODENAME=bullseye'
DEBIAN_12 = 'ID=debian\nVERSION_ID="12"\nVERSION_CODENAME=bookworm'
SLES_15 = 'ID="sles"\nID_LIKE="suse"\nVERSION_ID="15.6"'


@pytest.fixture
def run(tmp_path):
    """Run a command in a small clone. Each of `pythons` is a name, a version, and perhaps what that Python lacks."""
    (path := tmp_path / "bin").mkdir()
    for name in ("mkdir", "rm"):
        (path / name).symlink_to(shutil.which(name))
    for name in ("Makefile", "pyproject.toml", "constraints.txt", "tools"):
        (tmp_path / name).symlink_to(REPOSITORY / name)

    def run(pythons, system="", argv=("tools/make-venv", "my venv"), **variables):
        for name, version, *lacks in map(str.split, pythons):
            numbers = tuple(map(int, version.split(".")[:2]))
            python = os.path.realpath(sys.executable)
            (path / name).write_text(
                STAND_IN.format(python=python, version=version, numbers=numbers, lacks="".join(lacks) or "nothing")
            )
            (path / name).chmod(0o755)
        (tmp_path / "os-release").write_text(system)
        variables |= {"PATH": str(path), "OS_RELEASE": str(tmp_path / "os-release")}
        return subprocess.run(argv, cwd=tmp_path, env=variables, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("pythons", "chosen"),
    [
        pytest.param(["python3 3.11.2", "python3.13 3.13.1"], "python3", id="python3 if it will do"),
        pytest.param(["python3 3.6.8", "python3.11 3.11.9"], "python3.11", id="RHEL 8"),
        pytest.param(["python3.12 3.12.8"], "python3.12", id="no python3"),
        pytest.param(["python3 3.15.0", "python3.14 3.14.2"], "python3.14", id="one with wheels before a newer one"),
        pytest.param(["python3 3.15.0"], "python3", id="only a newer one"),
        pytest.param(["python3 3.10.12", "python3.11 3.11.0rc1"], "python3.11", id="Ubuntu 22.04"),
        pytest.param(["python3.11 3.11.0rc1", "python3.12 3.12.8"], "python3.12", id="a release before a candidate"),
        pytest.param(["python3 3.12.3 ensurepip", "python3.11 3.11.9"], "python3.11", id="no venv package"),
        pytest.param(["python3 3.13.1 sqlite3", "python3.12 3.12.8"], "python3.12", id="built without SQLite"),
        pytest.param(["python3 3.13.1 luck", "python3.12 3.12.8"], "python3.12", id="venv fails halfway"),
    ],
)
def test_it_finds_a_python(run, tmp_path, pythons, chosen):
    done = run(pythons)
    assert (done.returncode, (tmp_path / "my venv/made-by").read_text()) == (0, chosen)


@pytest.mark.parametrize(
    ("system", "pythons", "command"),
    [
        pytest.param(RHEL_8, [], "dnf install python3.12", id="RHEL 8"),
        pytest.param(ROCKY_9, ["python3 3.9.21"], "dnf install python3.12", id="Rocky 9"),
        pytest.param(UBUNTU_22, ["python3 3.10.12"], "apt install python3.11-venv", id="Ubuntu 22.04"),
        pytest.param(UBUNTU_22, ["python3.12 3.12.8 ensurepip"], "apt install python3.12-venv", id="from a PPA"),
        pytest.param(DEBIAN_12, ["python3 3.11.2 ensurepip"], "apt install python3.11-venv", id="Debian 12"),
        pytest.param(DEBIAN_12, [], "apt install python3-venv", id="Debian 12 with no Python"),
        pytest.param(SLES_15, ["python3 3.6.15"], "zypper install python311", id="SLES 15"),
        pytest.param(DEBIAN_11, ["python3 3.9.2"], None, id="Debian 11 has none"),
        pytest.param(CENTOS_7, ["python 2.7.5"], None, id="CentOS 7 has none"),
        pytest.param("", ["python3 3.12.8 luck"], None, id="venv fails halfway"),
    ],
)
def test_it_names_the_package_and_leaves_nothing_behind(run, tmp_path, system, pythons, command):
    done = run(pythons, system)
    assert (done.returncode, re.findall("run as root: (.*)", done.stderr)) == (1, [command] if command else [])
    assert re.findall(r"(?m)^  (\S+)", done.stderr) == [python.split()[0] for python in pythons]
    assert not (tmp_path / "my venv").exists()


def test_make_tries_only_the_python_that_it_is_given(run, tmp_path):
    pythons = ["python3 3.12.8", "python3.9 3.9.21"]
    done = run(pythons, ROCKY_9, [program("make"), "run", "PYTHON=python3.9"])
    assert done.stderr.splitlines()[:-1] == [
        "forewarn needs Python 3.11 or later, with its venv module.",
        "  python3.9 is Python 3.9.21.",
        "No other Python was tried, because PYTHON is set.",
        "To install one, run as root: dnf install python3.12",
        "To use one from an environment module, conda or uv, put it on the PATH, or set PYTHON to its path.",
    ]
    assert (done.returncode, (tmp_path / ".venv").exists()) == (2, False)
    assert "  pyhton cannot be run.\n" in run(pythons, PYTHON="pyhton").stderr


def test_an_environment_of_an_old_python_is_mended_and_a_good_one_keeps_its_python(run, tmp_path):
    folder = tmp_path / "my venv"
    (folder / "bin").mkdir(parents=True)
    (folder / "pyvenv.cfg").touch()
    (folder / "forewarn.yml").write_text("# The site's own.")
    for name in ("python", "python3"):
        (folder / "bin" / name).symlink_to(tmp_path / "bin/python3")
    assert run(["python3 3.9.21"]).returncode == 1
    assert run([], PYTHON=sys.executable).returncode == 0
    assert run(["python3 3.14.0"]).returncode == 0
    assert not (folder / "made-by").exists()
    assert (folder / "bin/python3").samefile(sys.executable)
    assert str(folder) in subprocess.check_output([folder / "bin/python", "-m", "pip", "--version"], text=True)
    assert (folder / "forewarn.yml").read_text() == "# The site's own."
