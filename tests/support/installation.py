"""forewarn as a service in the guest, installed with the lines of docs/install.md."""

import os
import re
import shutil
import textwrap
from contextlib import contextmanager

import yaml

from tests.support.guest import output_of
from tests.support.processes import REPOSITORY, need_root, program
from tests.support.versions import VM_LAB, image

CONFIG = "/etc/forewarn/forewarn.yml"
UNITS = ("forewarn", "forewarn-exporter", "forewarn-alerter")
WATCHDOG_SECONDS = 60  # Under emulation, a reload blocks the event loop for about 10.

# Taken before a test gets its own HOME, since pip's config is in the real one.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}

# Makes $0/forewarn this process's /opt/forewarn. The rest of /opt stays, since pip's config may name it.
_WITH_OWN_OPT = """
mount -t overlay -o "lowerdir=$0:/opt" overlay /opt
mount --bind "$0/forewarn" /opt/forewarn
cd "$0/clone"
PATH=/usr/bin:/bin PIP_NO_CACHE_DIR=1 exec bash -ec "$1"
"""
_START_ALERTMANAGER = """
echo '{route: {receiver: nobody}, receivers: [{name: nobody}]}' >/etc/prometheus/alertmanager.yml
systemctl start prometheus-alertmanager
"""
_REMOVE = """
systemctl stop 'forewarn*' prometheus-alertmanager
! id forewarn || userdel forewarn
! mountpoint /opt/forewarn || umount /opt/forewarn
rm -rf /{etc,opt,var/lib}/forewarn /etc/systemd/system/{,*.wants/}forewarn*
rm -rf ~monitor/.ssh /var/lib/prometheus/alertmanager/*
systemctl daemon-reload
"""


def blocks(page, heading):
    """Give the shell examples under a heading."""
    section = (REPOSITORY / "docs" / page).read_text().split(f"# {heading}\n")[1].split("\n## ")[0]
    return list(map(textwrap.dedent, re.findall(r"(?s)```sh\n(.*?) *```", section)))


def _clone(folder):
    """Copy the working tree, so that what is not yet committed is tested too."""
    listing = output_of(program("git"), "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=REPOSITORY)
    for name in filter(None, listing.split("\0")):
        if os.path.lexists(REPOSITORY / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, folder / name, follow_symlinks=False)


def _install(guest, folder):
    """Run the lines that need an index with the image's Python but outside the guest, and the offline lines inside.

    The guest gets the dependencies as the first lines installed them, since compiling them there would take minutes.
    """
    online, offline = blocks("install.md", "Install")
    make_wheels, in_guest = offline.split("\n", 1)
    _clone(folder / "clone")
    (folder / "forewarn").mkdir()
    script = f"{online}/opt/forewarn/bin/forewarn check\n/opt/forewarn/bin/pip uninstall --yes forewarn\n{make_wheels}"
    output_of(VM_LAB, "with", image(), "sh", "-ec", _WITH_OWN_OPT, folder, script, env=_ENVIRONMENT)
    guest.put(folder)
    shutil.rmtree(folder)
    guest.run(f"mount --mkdir --bind /mnt/forewarn /opt/forewarn; cd /mnt/clone\n{in_guest}")


def _authorize_key(guest):
    (options,) = re.findall(r"(?m)^(restrict,from\S+) ssh-ed25519", (REPOSITORY / "docs/ssh.md").read_text())
    key = guest.run("cat /etc/forewarn/id_ed25519.pub")
    guest.write("~monitor/.ssh/authorized_keys", f"{options.replace('10.0.0.5', '127.0.0.1')} {key}")


@contextmanager
def installed(guest, folder):
    """Leave the unit `forewarn` running, with the guest's Alertmanager. Yield what the lines printed.

    It polls the guest twice: from inside the unit as `vm1`, and over SSH as `localhost`.
    """
    need_root()
    (service,) = blocks("install.md", "Run it under systemd")
    init, rest = service.split("\n", 1)
    with guest.changed(_REMOVE, undo=_REMOVE):
        _install(guest, folder)
        guest.run(blocks("first-day.md", "Your first day")[1])
        _authorize_key(guest)
        said = guest.run(init)

        config = yaml.safe_load(guest.run(f"cat {CONFIG}"))
        config["exporter"]["nodes"].append("localhost")
        config["exporter"]["interval"] = "10s"
        del config["alerter"]["prometheus"]  # Under emulation it takes half a second for each query.
        guest.write(CONFIG, yaml.safe_dump(config))
        for unit in UNITS:
            override = f"[Service]\nWatchdogSec={WATCHDOG_SECONDS}\nRestartSec=1\n"
            guest.write(f"/etc/systemd/system/{unit}.service.d/override.conf", override)
        guest.run(_START_ALERTMANAGER)
        guest.wait_until("curl -fs 127.0.0.1:9093/-/ready")

        try:
            yield said + guest.run(rest)
        finally:
            print(guest.run("journalctl --no-pager --lines=100 --unit='forewarn*'"))
