from contextlib import ExitStack

import pytest
import yaml
from hypothesis import settings

from tests.support.site import Site

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """Keep every test away from the user's SSH settings, agent and stored alerts."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_STATE_HOME", "SSH_AUTH_SOCK"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def write(tmp_path):
    """Write text, bytes, or anything else as YAML, to a file in the test's folder."""

    def write(name, content):
        if not isinstance(content, str | bytes):
            content = yaml.safe_dump(content, sort_keys=False)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def site(tmp_path, write):
    with ExitStack() as stack:
        yield Site(stack, tmp_path, write)
