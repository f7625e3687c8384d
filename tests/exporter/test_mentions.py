"""With `user_labels`, no other label names a user either."""

from collections import Counter

import pytest

from forewarn_common import privacy
from forewarn_common.config.settings import load_config
from forewarn_common.problems import InputError
from forewarn_common.slurm.events import Event, NodeState
from forewarn_common.slurm.jobs import Job
from forewarn_exporter.collectors.filesystems import AVAILABLE, HUNG, SHARED, SIZE
from forewarn_exporter.metrics import Samples, counter, gauge
from forewarn_exporter.rendering import Renderer, assemble
from tests.support.exposition import Scrape

JOB = gauge("hpc_job_info", "A job.", "job_id", "user", "account")
ACCOUNT = gauge("hpc_slurm_account_jobs", "An account's jobs.", "account")
RESERVATION = gauge("hpc_slurm_reservation_active", "A reservation.", "reservation")
REASON = gauge("hpc_slurm_node_reason_info", "A drain reason.", "reason")
OPERATIONS = counter("hpc_node_nfs_operations_total", "Operations.", "mountpoint")


@pytest.fixture
def renderer(write, monkeypatch):
    """Slurm knows of the user `ana.b`, and this machine of `cleo` and `apps`."""
    monkeypatch.setattr(privacy, "_is_person", {"cleo", "apps"}.__contains__)
    write("key", "secret")

    def renderer(user_labels):
        config = load_config(write("c.yml", {"exporter": {"user_labels": user_labels, "user_hash_key_file": "key"}}))
        made = Renderer(config, Counter())
        scrape(made, (JOB, 1, "1", "ana.b", "physics"), (JOB, 1, "2", "root", "root"))
        return made

    return renderer


def scrape(renderer, *added):
    samples, chunks = Samples(), {}
    for each in added:
        samples.add(*each)
    renderer.render(samples, "n1", chunks)
    return Scrape(assemble([chunks]))


@pytest.mark.parametrize(
    ("mount", "expected"),
    [
        ("/home/dov nas:/export/home/dov", "/home/* nas:/export/home/*"),
        ("/nfs/home2/u1234 nas:/vol/u1234", "/nfs/home2/* nas:/vol/*"),
        ("/users/physics/dov nas:/vol/home_dov", "/users/*/* nas:/vol/home_*"),
        ("/u/dov nas:/homes/dov.levi", "/u/* nas:/homes/*"),
        ("/scratch/ana.b nas:/scratch/ana.b", "/scratch/* nas:/scratch/*"),
        ("/media/cleo/disk nas:/cleo", "/media/*/disk nas:/*"),
        ("/home nas:/homes/cluster1", None),
        ("/apps nas:/software", None),
        ("/lustre/scratch 10.0.0.1@o2ib:/root", None),
        ("/ nas:/images/node", None),
    ],
)
def test_a_mount_names_no_user(renderer, mount, expected):
    point, source = mount.split()
    added = (SHARED, 1, point, "nfs4", source), (HUNG, 0, point, "nfs4")
    nameless, hashed = (scrape(renderer(setting), *added) for setting in ("none", "hashed"))
    for found in (nameless, hashed):
        assert found.by(SHARED.name, "mountpoint").keys() == found.by(HUNG.name, "mountpoint").keys()
        assert [name for name in ("dov", "u1234", "ana", "cleo") if name in found.text] == []
    (shown,) = (f"{s.labels['mountpoint']} {s.labels['source']}" for s in nameless.samples if "source" in s.labels)
    assert shown == (expected or mount)
    assert scrape(renderer("plain"), *added).by(SHARED.name, "source") == {source: 1}


def test_homes_with_no_names_are_one_file_system_that_hangs_if_any_does(renderer):
    added = [(OPERATIONS, 5, "/home/dov"), (OPERATIONS, 7, "/scratch")]
    for user, size, hung in (("eve", 900, 0), ("fay", None, 1), ("dov", 100, 0)):
        labels = (f"/home/{user}", "nfs")
        added += [(SIZE, size, *labels), (AVAILABLE, size and size / 2, *labels), (HUNG, hung, *labels)]
        added.append((SHARED, 1, *labels, f"nas{size}:/{user}"))
    found = scrape(renderer("none"), *added)
    assert found.by(SHARED.name, "source") == {"nas100:/*": 1}
    assert [found.by(metric.name, "mountpoint") for metric in (SIZE, AVAILABLE, HUNG, OPERATIONS)] == [
        {"/home/*": 100},
        {"/home/*": 50},
        {"/home/*": 1},
        {"/scratch": 7},
    ]
    hashed = renderer("hashed")
    assert scrape(hashed, *added).by(HUNG.name, "mountpoint")[f"/home/{hashed.pseudonymize('fay')}"] == 1


def test_nor_does_an_account_a_reservation_or_a_drain_reason(renderer):
    added = [(ACCOUNT, 3, name) for name in ("dov", "pi_dov", "physics", "root")]
    added += [(RESERVATION, 1, "ana.b_3"), (REASON, 1, "dov filled /tmp"), (JOB, 1, "3", "dov", "dov")]
    found = scrape(nameless := renderer("none"), *added)
    assert set(found.by(ACCOUNT.name, "account")) == {"physics", "root"}
    labels = ((JOB, "account"), (RESERVATION, "reservation"), (REASON, "reason"))
    assert [text for metric, name in labels for text in found.by(metric.name, name)] == ["*", "*_3", "* filled /tmp"]
    hashed = scrape(renderer("hashed"), *added)
    assert (len(hashed.samples), "dov" in hashed.text, "ana" in hashed.text) == (len(added), False, False)

    events = (
        Event("end", 0, Job(3, 0, "FAILED", "dov", "dov")),
        Event("node_state", 0, node=NodeState("n", "", (), "dov")),
    )
    assert "dov" not in str([nameless.mentions.hide_in_event(event) for event in events])


def test_hashing_needs_a_secret(write):
    with pytest.raises(InputError, match=r"c\.yml:2: `user_labels: hashed` needs a secret"):
        load_config(write("c.yml", "exporter:\n  user_labels: hashed"))
    write("key", "\n")
    with pytest.raises(InputError, match=r"c\.yml:1: .*key is empty"):
        Renderer(load_config(write("c.yml", "exporter: {user_labels: hashed, user_hash_key_file: key}")), Counter())
