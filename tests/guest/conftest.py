"""One guest serves every test in this folder, so a test must leave it as it found it."""

import pytest

from tests.support.guest import NODE, booted


@pytest.fixture(scope="package")
def guest():
    with booted() as guest:
        yield guest


@pytest.fixture
def submit(guest):
    """Submit jobs that end with the test."""
    yield guest.submit
    guest.cancel_jobs()


@pytest.fixture
def site(site, guest, own_home):
    """forewarn on this machine, at full speed. It polls the guest and its Slurm over SSH, as `monitor`."""
    (own_home / ".ssh").mkdir()
    (own_home / ".ssh/config").write_text(guest.ssh_config)
    site.exporter |= {"slurm": f"ssh://{NODE}", "nodes": ["slurm"], "ssh": guest.ssh_settings}
    site.exporter |= {"interval": "3s", "slow_interval": "10s"}
    site.alerter["interval"] = "1s"
    return site
