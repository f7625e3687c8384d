import pytest

from tests.support.slurm import slurm_lab
from tests.support.sshd import sshd
from tests.support.versions import old


@pytest.fixture(scope="module")
def running_lab(request):
    """It has the host's Slurm, unless the test is marked with `on_slurm`."""
    with slurm_lab(version=getattr(request, "param", old)) as lab:
        yield lab


@pytest.fixture
def lab(running_lab):
    yield running_lab
    running_lab.reset()


@pytest.fixture(scope="module")
def lab_ssh(running_lab):
    """Settings that log in to any of the lab's nodes as carol, who has no privileges."""
    folder = running_lab.folder
    with sshd(
        folder / "ssh",
        port=22,
        environment={"SLURM_CONF": folder / "slurm.conf"},
        names=("lab", "n1", "n2", "g1"),
        prefix=running_lab.inside,
    ) as server:
        yield server.settings | {"user": "carol"}
