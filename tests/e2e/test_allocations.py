"""GrpTRESMins, as the real sshare gives it."""

from tests.support.exposition import Scrape
from tests.support.processes import FOREWARN, wait_for
from tests.support.slurm import on_slurm
from tests.support.versions import current

# Slurm 22.05 starts to enforce limits only at a restart.
pytestmark = on_slurm(current)

SSHARE = ("sshare", "-nP", "-A", "biology", "-o", "GrpTRESRaw")


def test_an_accounts_limits_and_what_a_job_has_used_of_them(lab, write):
    config = write("c.yml", {"exporter": {"nodes": []}})
    lab.run("sacctmgr", "-i", "modify", "account", "biology", "set", "GrpTRESMins=cpu=2048000,mem=1048576")
    # Where limits are enforced, a job is charged as it ends, and not up to five minutes later.
    with lab.configured("AccountingStorageEnforce=limits"):
        lab.wait_for_state(lab.submit("sleep 2", "--mem=400", user="carol"), "COMPLETED")
        wait_for(lambda: ",mem=0," not in lab.run(*SSHARE), "the job to be charged")
        raw, scrape = lab.run(*SSHARE), Scrape(lab.run(FOREWARN, "collect", "--config", config))
    limits = scrape.by("hpc_slurm_allocation_limit_seconds", "tres", account="biology", user="")
    assert limits == {"cpu": 2048000 * 60, "mem": 1048576 * 60}
    assert f",mem={scrape.value('hpc_slurm_allocation_used_seconds', tres='mem') / 60:.0f}," in raw
    assert scrape.value("hpc_slurm_fair_share_factor", user="carol") > 0
    assert scrape.value("hpc_slurm_fair_share_level", account="biology", user="") > 0
    assert scrape.select("forewarn_collector_bad_lines") == []
