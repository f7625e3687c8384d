"""Quota reports, read by the real shell. repquota's are as it prints them, and the others are written by hand."""

import os
from pathlib import Path

import pytest

from forewarn_common.config.settings import load_config
from forewarn_common.problems import InputError
from forewarn_exporter.poller import Poller
from forewarn_exporter.rendering import assemble
from forewarn_exporter.report import describe_targets
from forewarn_exporter.storage import reports
from forewarn_exporter.storage.formats import parse_report
from forewarn_exporter.storage.quota import Quota, Usage
from tests.support.exposition import Scrape

REPORTS = {path.name: path.read_text() for path in sorted(Path(__file__).with_name("fixtures").glob("quotas/*"))}
CSV = REPORTS["repquota.csv"]
HEADER = CSV.splitlines(keepends=True)[0]
KIB = 1024


@pytest.fixture
async def read(write, tmp_path):
    """Write a report and read it, with a collector that remembers the earlier ones."""
    path, targets = tmp_path / "home.csv", []

    async def read(text, *, written=None, **settings):
        if text is not None:
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
            read.count += 1
            os.utime(path, (0, written or path.stat().st_mtime - read.count))
        if not targets:
            settings |= {"slurm": "none", "nodes": [], "quotas": {"reports": ["home.csv"]}}
            poller = Poller(load_config(write("c.yml", {"exporter": settings})))
            await poller.poll_once()
            targets.extend(poller.targets.values())
        scrape = Scrape(assemble([(await targets[0].poll()).chunks]))
        scrape.said = "".join(describe_targets(targets))
        scrape.used = scrape.by("hpc_quota_used", "name", resource="bytes")
        return scrape

    read.count = 0
    yield read
    await targets[0].transport.close()


@pytest.mark.parametrize(
    ("name", "filesystem"),
    [
        ("repquota.csv", "home"),
        ("repquota.txt", "/dev/loop0"),
        ("lfs-quota.txt", "/scratch"),
        ("mmrepquota.txt", "gpfs0"),
    ],
)
@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("Quotas of Monday\n\n" + text.replace("\n", "\n\n") + "Done\n").encode(),
        lambda text: text.rstrip("\n").replace(",", ";").encode(),
    ],
)
async def test_every_format_gives_the_same_quotas(read, name, filesystem, save):
    scrape = await read(save(REPORTS[name]))
    assert scrape.value("forewarn_storage_up") == 1
    assert "2 with a limit, read on" in scrape.said
    assert scrape.used == {"root": 11300 * KIB, "ana": 11268 * KIB, "1042": 4 * KIB}
    assert scrape.by("hpc_quota_limit", "resource", name="ana") == {"bytes": 10240 * KIB, "files": 1000}
    assert scrape.by("hpc_quota_limit", "name", resource="bytes") == {"ana": 10240 * KIB, "1042": 1024 * KIB}
    assert scrape.by("hpc_quota_hard_limit", "name") == {"ana": 20480 * KIB}
    assert scrape.value("hpc_quota_used", resource="files", kind="user", filesystem=filesystem) == 950


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Group used soft hard grace used soft hard grace\ndomain users -+ 2G 0K 3G 12k 10k 20k none\n",
            Quota("group", "domain users", "home", Usage(2 << 30, 0, 3 << 30), Usage(12_000, 10_000, 20_000)),
        ),
        (
            "Project used soft hard grace used soft hard grace\n#0 -- 1 0 0 0 1 0 0 0\n#7 +- 3 2 4 17993846 5 6 7 0\n",
            Quota("project", "7", "home", Usage(3 * KIB, 2 * KIB, 4 * KIB), Usage(5, 6, 7)),
        ),
        (
            "FileUsed;User;BlockUsed;BlockSoftLimit;BlockHardLimit;FileSoftLimit;FileHardLimit\n"
            "3;ana;1.024;0;2 048;0;0\n3;Total;1.024;0;2 048;0;0\n",
            Quota("user", "ana", "home", Usage(1 << 20, 0, 2 << 20), Usage(3)),
        ),
        (
            HEADER + HEADER + "ana,ok,ok,1,0,2,,3,0,0,\n",
            Quota("user", "ana", "home #2", Usage(KIB, 0, 2 * KIB), Usage(3)),
        ),
        (
            "Disk quotas for prj 7 (pid 7):\n/w [5] 0 9 - 1 0 0 -\nw-OST0000_UUID\n 5 - 0 - - - - -\n",
            Quota("project", "7", "/w", Usage(None, 0, 9 * KIB), Usage(1)),
        ),
        (
            "Disk grp quotas\nFilesystem quota_id kbytes bquota blimit bgrace files iquota ilimit igrace\n"
            "/w lab 1 0 2 - 3 0 0 -\n",
            Quota("group", "lab", "/w", Usage(KIB, 0, 2 * KIB), Usage(3)),
        ),
        (
            REPORTS["mmrepquota.txt"].splitlines()[1]
            + "\nmmrepquota::0:1:::gpfs0:GRP:5:a%3Ab:1:0:2:0:none:3:0:0:0:none:e:on:off:2:home:\n",
            Quota("group", "a:b", "gpfs0:home", Usage(KIB, 0, 2 * KIB), Usage(3)),
        ),
    ],
)
def test_the_forms_that_options_give(text, expected):
    assert parse_report(text, "home") == ([expected], [])


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_that_is_cut_anywhere_gives_no_wrong_value(name):
    text = REPORTS[name]
    whole = parse_report(text, "home").quotas
    for end in range(1, len(text)):
        report = parse_report(text[:end], "home")
        assert report is None or report.quotas == whole[: len(report.quotas)], text[:end]


@pytest.mark.parametrize(
    ("text", "options", "reason", "said"),
    [
        (None, {}, "missing", "there is no"),
        ("", {}, "incomplete", "it is empty"),
        (CSV, {"written": 1e9}, "stale", "over 1d2h ago; check its cron job"),
        ("/w 1 0 2 - 3 0 0 -\n", {}, "unknown", "`lfs quota` without -q"),
        (CSV * 10, {}, "oversized", "larger than the limit"),
    ],
)
async def test_a_report_that_cannot_be_used_says_why(read, monkeypatch, text, options, reason, said):
    monkeypatch.setattr(reports, "MAX_BYTES", 1000)
    scrape = await read(text, **options)
    assert (scrape.used, scrape.value("forewarn_storage_up")) == ({}, 0)
    assert scrape.by("forewarn_storage_fault_info", "reason") == {reason: 1}
    assert said in scrape.said


async def test_a_damaged_line_costs_only_itself(read):
    scrape = await read(CSV.replace("11268", "11?68"))
    assert (scrape.used.keys(), scrape.value("forewarn_storage_up")) == ({"root", "1042"}, 0)
    assert "line 3 is cut short or damaged" in scrape.said


async def test_quotas_that_go_missing_from_the_end_are_unknown_until_the_next_report(read):
    await read(CSV)
    cut = CSV[: CSV.index("ana")]
    scrape = await read(cut)
    assert scrape.used.keys() == {"root"}
    assert scrape.by("hpc_quota_limit", "name").keys() == {"ana", "1042"}
    assert (await read(cut)).select("hpc_quota_limit") == []


async def test_of_thousands_it_keeps_the_fullest_and_the_largest(read):
    rows = [f"u{n},ok,ok,{n},0,5000,,1,0,0,\n" for n in range(5000)]
    scrape = await read(HEADER + "tiny,ok,ok,1,0,0,,99,0,100,\nhuge,ok,ok,99999999,0,0,,1,0,0,\n" + "".join(rows))
    assert scrape.used.keys() == {"tiny", "huge", *(f"u{n}" for n in range(4001, 5000))}
    assert scrape.value("hpc_quota_left_out") == 4001


@pytest.mark.parametrize("user_labels", ["hashed", "none"])
async def test_user_labels_cover_groups_that_are_named_after_people(read, write, user_labels):
    """Only the node knows bo."""
    getent = write("bin/getent", "#!/bin/sh\necho bo:x:5001:5001::/home/bo:/bin/sh\n")
    getent.chmod(0o755)
    groups = "".join(f"{name},ok,ok,1,0,2,,1,0,0,\n" for name in ("ana", "bo-lab", "1042", "physics"))
    scrape = await read(
        CSV + HEADER.replace("User", "Group") + groups,
        user_labels=user_labels,
        user_hash_key_file=str(write("key", "secret")),
        environment={"PATH": f"{getent.parent}:{os.defpath}"},
    )
    names = [sample.labels["name"] for sample in scrape.select("hpc_quota_used", resource="bytes")]
    assert [name for name in names if name in ("ana", "bo-lab", "1042", "root", "physics")] == ["physics"]
    assert len(names) == (7 if user_labels == "hashed" else 1)


def test_a_wildcard_in_a_report_is_refused(write):
    with pytest.raises(InputError, match="list each report"):
        load_config(write("c.yml", {"exporter": {"quotas": {"reports": ["/var/spool/*.csv"]}}}))
