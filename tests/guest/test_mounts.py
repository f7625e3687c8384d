"""A real mount that fstab has, seen by an account with no privileges."""

from tests.support.guest import NODE
from tests.support.processes import wait_for

MOUNT = r"""
cp /etc/fstab /etc/fstab.before
mkdir '/srv/real scratch' /srv/bound
ln -s 'real scratch' /srv/link
cat >>/etc/fstab <<'END'
tmpfs /srv/link/ tmpfs size=1m 0 0
/usr/share /srv/bound none bind,ro 0 0
tmpfs /srv/never tmpfs noauto 0 0
END
mount /srv/link/
mount /srv/bound
"""
UNDO = """
mv /etc/fstab.before /etc/fstab
umount -q '/srv/real scratch' /srv/bound || true
rm /srv/link
rmdir '/srv/real scratch' /srv/bound
"""


def test_a_mount_of_fstab_raises_an_alert_only_once_it_is_gone(site, guest):
    def told():
        return [alert["annotations"]["summary"] for name, alert in site.alerts().items() if "Mount" in name]

    site.exporter |= {"slurm": "none", "nodes": [NODE], "slow_interval": "3s"}
    site.alerter |= {"rules": ["builtin"], "overrides": {"NodeMountMissing": {"for": "0s"}}}
    with guest.changed(MOUNT, undo=UNDO):
        site.start("run")
        mounts = wait_for(lambda: site.scrape().by("hpc_node_mounted", "mountpoint"), "the mounts")
        assert set(mounts.values()) == {1}
        assert {"/shared", "/srv/real scratch", "/srv/bound"} <= mounts.keys()
        site.wait_for_evaluations(2)
        assert told() == []

        guest.run("umount /srv/link/")
        assert wait_for(told, "the alert") == [f"{NODE} lacks /srv/real scratch, which is in its /etc/fstab"]
        assert site.alerts()["NodeMountMissing"]["labels"]["node"] == NODE
