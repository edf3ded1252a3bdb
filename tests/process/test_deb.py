"""The .deb, installed by dpkg into a throwaway view of this machine."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import ROOT
from installed import (
    SYSTEM_PATH,
    Account,
    become,
    call,
    check_main_job,
    make_packages,
    needs,
    needs_plain_build,
    public_folder,
)

pytestmark = [needs_plain_build, needs("dpkg-shlibdeps", "file")]

UNIT = "/usr/lib/systemd/system/kjudged.service"
SOCKET = "/run/kjudge/kjudged.sock"

# Writes go to memory, and end with the namespace. An empty /run hides the machine's systemd from
# the package's scripts, and an empty checkout shows that nothing needs it.
ENTER = """
mount -t tmpfs layers "$1"
for top in etc usr var; do
  mkdir "$1/$top" "$1/$top.work"
  mount -t overlay -o "lowerdir=/$top,upperdir=$1/$top,workdir=$1/$top.work" overlay "/$top"
done
mount -t tmpfs -o mode=755 run /run
mount -t tmpfs checkout "$2"
echo ready
read -r _
"""


class Machine:
    def __init__(self, pid, folder):
        self.enter = ["nsenter", f"--target={pid}", "--mount"]
        self.folder = folder
        self.files = Path(f"/proc/{pid}/root")
        self.root = Account(folder, self.enter)

    def path(self, name):
        return self.files / name.lstrip("/")

    def add_user(self, name, *options):
        home = Path(tempfile.mkdtemp(dir=self.folder))
        self.root.call(
            "useradd", "--user-group", "--no-log-init", "--home-dir", home, *options, name
        )
        self.root.call("chown", name, home)
        return Account(home, [*self.enter, *become(name)])


@pytest.fixture(scope="module")
def debs():
    with public_folder() as folder:
        make_packages("DEB", folder)
        (main,), (dev,) = folder.glob("kjudge_*.deb"), folder.glob("kjudge-dev_*.deb")
        yield main, dev


@pytest.fixture
def machine():
    if os.geteuid() != 0:
        pytest.skip("installing a .deb needs root")
    if any(map(os.path.lexists, ["/etc/kjudge", "/var/lib/kjudge", "/usr/bin/kjudged"])):
        pytest.skip("this machine has a kjudge package of its own")
    with public_folder() as folder:
        (folder / "layers").mkdir()
        command = ["unshare", "--mount", "sh", "-ec", ENTER, "sh", folder / "layers", ROOT]
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        with subprocess.Popen(command, text=True, **pipes) as holder:
            if holder.stdout.readline() != "ready\n":
                pytest.skip(f"no private mounts can be made here: {holder.stderr.read()}")
            yield Machine(holder.pid, folder)
    assert not os.path.lexists("/usr/bin/kjudged")


def test_it_depends_on_what_it_links_and_on_no_gpu_library(debs):
    main, dev = (call("dpkg-deb", "--field", deb, "Depends").stdout for deb in debs)
    for library in ("libc6", "libgrpc++", "libsqlite3", "libdnnl", "libblis4-openmp", "adduser"):
        assert library in main
    assert not re.search("cuda|cublas|cudnn|nvidia|-dev", main)
    assert "libgrpc++-dev" in dev
    listing = [line.split() for line in call("dpkg-deb", "--contents", debs[0]).stdout.splitlines()]
    assert {entry[1] for entry in listing} == {"root/root"}
    assert {entry[0] for entry in listing} == {"drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--"}


@needs("systemd-analyze")
def test_the_unit_is_hardened_but_leaves_gpus_in_reach():
    unit = ROOT / "deploy/debian/kjudged.service"
    rated = call(
        "systemd-analyze", "security", "--offline=true", "--threshold=25", "--json=short", unit
    )
    is_set = {row["json_field"]: row["set"] for row in json.loads(rated.stdout)}
    for setting in ("PrivateDevices", "DeviceAllow", "ProtectClock", "MemoryDenyWriteExecute"):
        assert is_set[setting] is False, setting


def test_the_unit_waits_as_long_as_the_daemon_waits_for_eight_gpus():
    unit = (ROOT / "deploy/debian/kjudged.service").read_text()
    supervisor = (ROOT / "server/devices/supervisor.h").read_text()
    minutes = int(re.search(r"^TimeoutStartSec=(\d+)min$", unit, re.MULTILINE)[1])
    each_step = int(re.search(r"seconds kHousekeepingTimeout\{(\d+)\}", supervisor)[1])
    devices, steps = 1 + 8 * 2, 2  # Two backends see each GPU. It opens, and is calibrated.
    assert minutes * 60 > devices * steps * each_step


def test_a_member_of_its_group_runs_the_main_job_on_the_service(debs, machine):
    machine.root.call("dpkg", "--install", *debs)
    assert machine.path("/etc/systemd/system/multi-user.target.wants/kjudged.service").is_symlink()
    if shutil.which("systemd-analyze"):
        assert machine.root.call("systemd-analyze", "verify", UNIT).stderr == ""
    member = machine.add_user("kjudge-member", "--groups", "kjudge")
    stranger = machine.add_user("kjudge-stranger")
    at_login = 'echo "$KJUDGE_SERVER"'
    member.env["KJUDGE_SERVER"] = member.call("sh", "-lc", at_login).stdout.splitlines()[-1]
    assert stranger.call("sh", "-lc", at_login).stdout.splitlines()[-1] == ""

    # What systemd does with the unit, but for its sandbox.
    unit = dict(re.findall(r"^(\w+)=(.*)$", machine.path(UNIT).read_text(), re.MULTILINE))
    for top, key in [("/var/lib", "StateDirectory"), ("/run", "RuntimeDirectory")]:
        owner = ["-o", unit["User"], "-g", unit["Group"], "-m", unit[f"{key}Mode"]]
        machine.root.call("install", "-d", *owner, f"{top}/{unit[key]}")
    service = Account(Path("/var/lib/kjudge"), [*machine.enter, *become(unit["User"])])
    with service.serving(*shlex.split(unit["ExecStart"])) as daemon:
        service.env["MAINPID"] = daemon.pid
        service.call(*shlex.split(unit["ExecStartPost"]))
        check_main_job(member)
        member.call("test", "-w", f"{SOCKET}.buffers")
        stranger.call("kjudge", "status", "--server", f"unix:{SOCKET}", status=3)
        service.call(*shlex.split(unit["ExecReload"]))
        assert member.json("kjudge status")["pid"] == daemon.pid
    service.call(*shlex.split(unit["ExecStartPost"]), status=1)

    settings = machine.path("/etc/kjudge/kjudged.conf")
    settings.write_text(edited := settings.read_text() + 'auto-tune = "off"\n')
    machine.root.call("dpkg", "--install", debs[0])
    machine.root.call("dpkg", "--remove", "kjudge-dev", "kjudge")
    assert settings.read_text() == edited
    assert machine.path("/var/lib/kjudge/store.sqlite").exists()
    machine.root.call("dpkg", "--purge", "kjudge")
    for folder in ("/etc", "/etc/systemd/system/*", "/usr/bin", "/usr/lib", "/var/lib"):
        assert not list(machine.files.glob(f"{folder[1:]}/kjudge*"))


def test_the_dockerfiles_last_stage_gives_a_healthy_daemon(debs, machine):
    """Its instructions are replayed without Docker, and dpkg stands in for apt."""
    text = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "").rpartition("\nFROM ")[2]
    steps = re.findall(r"^([A-Z]+) (?:--\S+ )*(.*)$", text, re.MULTILINE)
    apt = machine.folder / "apt-get"
    apt.write_text('#!/bin/sh\n[ "$1" = update ] && exit\nfor deb; do :; done\ndpkg -i "$deb"\n')
    apt.chmod(0o755)
    for instruction, line in steps:
        if instruction == "RUN":
            script = line.replace("/packages", str(debs[0].parent))
            machine.root.call("sh", "-c", script, env={"PATH": f"{apt.parent}:{SYSTEM_PATH}"})
    image = dict(steps)
    assert machine.root.call("id", "-u", "kjudge").stdout.strip() == image["USER"]
    variables = dict([image["ENV"].split("=", 1)])
    container = Account(Path(image["VOLUME"]), [*machine.enter, *become("kjudge")], variables)
    with container.serving(*json.loads(image["ENTRYPOINT"]), "--devices", "none"):
        container.call(*json.loads(image["HEALTHCHECK"].removeprefix("CMD")), "--wait", 60)
        assert machine.path(f"{image['VOLUME']}/store.sqlite").exists()
