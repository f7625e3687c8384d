"""Real ext4 quotas, read over SSH by an account with no privileges."""

from tests.support.guest import NODE
from tests.support.processes import fetch_json, wait_for

SET_UP = """
mkdir -p /data/projects/{full,roomy,free}; cd /data/projects; chmod 700 *
chattr +P -p 71 full; chattr +P -p 72 roomy
setquota -P 71 0 20M 0 0 /data; setquota -P 72 0 20M 0 100 /data
fallocate -l 19M full/file; fallocate -l 1M roomy/file
repquota -ugP -O csv /data >/var/tmp/shared.csv; repquota -P /data >/var/tmp/plain.txt
install -m 600 /var/tmp/plain.txt /var/tmp/secret.txt
"""
UNDO = """
rm -rf /data/projects /var/tmp/{shared.csv,plain.txt,secret.txt}
setquota -P 71 0 0 0 0 /data; setquota -P 72 0 0 0 0 /data
"""
FOLDERS = ["/data/projects/*", "/shared/projects/*"]
REPORTS = ["/var/tmp/shared.csv", "/var/tmp/plain.txt", "/var/tmp/secret.txt"]


def test_a_project_near_its_quota_alerts_by_folder_and_by_report(site, guest):
    def summaries():
        alerts = fetch_json(f"{site.alerter_url}/api/v1/alerts")["data"]["alerts"]
        firing = (each for each in alerts if each["state"] == "firing")
        return {each["annotations"]["summary"] for each in firing if each["labels"]["alertname"].startswith("Quota")}

    site.exporter |= {"slurm": "none", "nodes": [NODE], "quotas": {"folders": FOLDERS, "reports": REPORTS}}
    at_once = {name: {"for": "0s"} for name in ("QuotaAlmostFull", "QuotasUnreadable")}
    site.alerter |= {"rules": ["builtin"], "overrides": at_once}
    with guest.changed(SET_UP, undo=UNDO):
        site.start("run")
        wait_for(lambda: sum(site.scrape().by("forewarn_storage_up", "origin").values()) == 4, "four origins")
        wait_for(lambda: len(summaries()) >= 5, "the alerts")
        site.wait_for_evaluations(2)
        assert summaries() == {
            "The folder /data/projects/full has used 95% of its quota of space on /data",
            "The folder /shared/projects/full has used 95% of its quota of space on /shared",
            "The project 71 has used 95% of its quota of space on shared",
            "The project 71 has used 95% of its quota of space on /dev/loop0",
            "The quotas in /var/tmp/secret.txt may not be read by forewarn's account",
        }
        scrape = site.scrape()
        assert scrape.by("hpc_quota_limit", "name", filesystem="/data", resource="files") == {
            "/data/projects/roomy": 100
        }
        assert "free" not in "".join(scrape.by("hpc_quota_limit", "name"))
