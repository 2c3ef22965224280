"""Machines made of Linux namespaces, on a switch of their own with no route out. Needs root."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.waiting import PATIENCE_SECONDS

ROOT = Path(__file__).parents[2]
SWITCH = "10.0.0.1"
# Ray learns a host's own address from its route to this one, so here it is the switch's too.
RAYS_LANDMARK = "8.8.8.8"
TOOLS = ("unshare", "nsenter", "ip", "sshd", "ssh", "ssh-keygen", "rsync", "tmux")

needs_namespaces = pytest.mark.skipif(
    os.name != "posix" or os.geteuid() != 0 or not all(map(shutil.which, TOOLS)),
    reason=f"needs root, and {', '.join(TOOLS)}",
)


class Host:
    """Its own network, processes, name, /tmp, /run and home folder. `/mnt/shared` is common."""

    def __init__(self, folder, name):
        self.name, self.home = name, folder / name / "home"
        self.tmp, self.shared = folder / name / "tmp", folder / "shared"
        for path in (self.home, self.tmp, self.shared):
            path.mkdir(parents=True, exist_ok=True)
        (folder / name / "passwd").write_text(
            "root:x:0:0::/mnt/home:/bin/bash\nsshd:x:100:65534::/run/sshd:/usr/sbin/nologin\n"
        )
        boot = f"""
            cd {shlex.quote(str(folder))}
            mount -t tmpfs tmpfs /mnt && mount -t tmpfs tmpfs /run
            mkdir /mnt/home /mnt/shared /mnt/checkout /run/sshd
            mount --bind {shlex.quote(str(ROOT))} /mnt/checkout
            mount --bind shared /mnt/shared && mount --bind {name}/home /mnt/home
            mount --bind {name}/passwd /etc/passwd && mount --bind hosts /etc/hosts
            mount --bind nsswitch.conf /etc/nsswitch.conf && mount --bind {name}/tmp /tmp
            hostname {name} && ip link set lo up
            echo up && read -r _
        """
        isolated = ["unshare", "--net", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child"]
        self._process = subprocess.Popen(
            [*isolated, "bash", "-ec", boot], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert self._process.stdout.readline() == b"up\n"
        outer = self._process.pid
        self.pid = Path(f"/proc/{outer}/task/{outer}/children").read_text().strip()

    def start(self, script, **options):
        """Run a shell script there, from the checkout, in an environment like a new login's."""
        enter = ["nsenter", "-t", self.pid, "--net", "--mount", "--uts", "--pid"]
        environment = {
            "HOME": "/mnt/home",
            "USER": "root",
            "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
            "PYTHONPATH": "/mnt/checkout/platform",
        }
        command = [*enter, "bash", "-ec", f"cd /mnt/checkout; {script}"]
        return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, **options)

    def run(self, script, check=True):
        process = self.start(script, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        output = process.communicate(timeout=2 * PATIENCE_SECONDS)[0]
        assert not (check and process.returncode), f"{script} failed on {self.name}:\n{output}"
        return output

    def serve_ssh(self, public_key):
        (self.home / "authorized_keys").write_text(public_key)
        self.run(
            "ssh-keygen -q -t ed25519 -N '' -f /run/host_key; "
            f"{shutil.which('sshd')} -f /dev/null -h /run/host_key -o StrictModes=no "
            "-o AuthorizedKeysFile=authorized_keys -o PasswordAuthentication=no "
            "-o 'SetEnv=PYTHONPATH=/mnt/checkout/platform TERM=xterm'"
        )

    def power_off(self):
        """All of its processes end with the first, which is waiting for this input."""
        self._process.communicate()


@contextmanager
def network(folder, addresses):
    """Yields a laptop, which holds the switch and a key to the others, then the named hosts."""
    names = {"laptop": SWITCH, **addresses}
    lines = [f"{address} {name}\n" for name, address in {"localhost": "127.0.0.1", **names}.items()]
    (folder / "hosts").write_text("".join(lines))
    (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
    with ExitStack() as stack:
        hosts = []
        for name in names:
            hosts.append(Host(folder, name))
            stack.callback(hosts[-1].power_off)
        laptop = hosts[0]
        laptop.run(
            f"ip link add switch type bridge; ip address add {SWITCH}/24 dev switch; "
            f"ip address add {RAYS_LANDMARK} dev switch; ip link set switch up; "
            "mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/geombench"
        )
        for host in hosts[1:]:
            cable = f"link add {host.name} master switch up type veth peer eth0 netns {host.pid}"
            subprocess.run(["nsenter", "-t", laptop.pid, "--net", "ip", *cable.split()], check=True)
            host.run(
                f"ip address add {names[host.name]}/24 dev eth0; ip link set eth0 up; "
                f"ip route add {RAYS_LANDMARK} via {SWITCH}"
            )
            host.serve_ssh((laptop.home / ".ssh" / "geombench.pub").read_text())
        yield hosts
