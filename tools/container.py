"""Follows the installation steps in a clean Debian root, and checks the installed daemon.

python tools/container.py dockerfile    follows the Dockerfile, without a container engine
python tools/container.py service       follows docs/service.md, and runs the unit's command

The tool needs root privileges and debootstrap. The daemon uses this machine's network and
listens on port 8740.
"""

import json
import os
import re
import shutil
import ssl
import subprocess
import urllib.request
from pathlib import Path

import psutil
from platforms import ROOT, call, main
from trial import hear, wait_for
from trial_station import Station

PORT = 8740
BASE_ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "PIP_CERT": "/etc/builder.pem"}
MOUNTS = 'mount --rbind /dev "$0/dev"; mount -t proc proc "$0/proc"; mount -t tmpfs tmp "$0/tmp"'


def create_root(folder):
    """Install a minimal Debian system under `folder`, and return its root directory."""
    root = folder / "root"
    call("debootstrap", "--variant=minbase", "bookworm", root, stdout=subprocess.DEVNULL)
    shutil.copy("/etc/hosts", root / "etc")
    shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/builder.pem")
    return root


def in_chroot(root, command, variables, user="0", writable=()):
    """Return the command line that runs `command` in a chroot, with only the given variables.

    If `writable` lists any paths, the rest of the root is mounted read-only.
    """
    binds = "".join(f'mount --bind "$0{path}" "$0{path}"; ' for path in writable)
    if writable:
        binds = f'mount --bind "$0" "$0"; {binds}mount -o remount,bind,ro "$0"; '
    settings = (f"{name}={value}" for name, value in variables.items())
    chroot = ("chroot", f"--userspec={user}", root, "env", "-i", *settings, *command)
    return ["unshare", "--mount", "sh", "-ec", f'{binds}{MOUNTS}; exec "$@"', root, *chroot]


def check_daemon(start, health, data):
    """Check that a new installation starts, classifies an added station and stops cleanly.

    The daemon must start with no sources, not run as root, and not compile its kernels. `start` and
    `health` are command lines, and `data` is the daemon's data folder.
    """
    log = data.parent / "daemon.log"
    with (
        Station() as station,
        log.open("w") as file,
        subprocess.Popen(start, stderr=file) as daemon,
    ):
        try:
            wait_for(lambda: "/events" in log.read_text() or daemon.poll() is not None)
            assert psutil.Process(daemon.pid).uids().real != 0
            owner = {"Authorization": f"Bearer {(data / 'owner-token').read_text().strip()}"}
            body = json.dumps({"name": "fm", "input": station.url}).encode()
            urllib.request.urlopen(
                urllib.request.Request(f"http://127.0.0.1:{PORT}/api/sources", body, owner)
            )
            token = (data / "token").read_text().strip()
            assert hear(PORT, {"fm"}, token=token, genre="electronic") in ({"light"}, {"deep"})
            call(*health)
        finally:
            daemon.terminate()
            print(log.read_text())
    assert daemon.returncode == 0 and "compiling" not in log.read_text()
    assert subprocess.call(health) == 1
    assert (data / "history.sqlite").exists()


def dockerfile(folder):
    """Carry out the Dockerfile in a clean root, and run the daemon as `compose.yaml` would."""
    root, variables, image = create_root(folder), {}, {}
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    for instruction, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
        if instruction == "RUN":
            command = in_chroot(root, ("sh", "-c", rest), BASE_ENV | variables)
            call(*command, stdout=subprocess.DEVNULL)
        elif instruction == "COPY":
            *names, target = rest.split()
            (root / target[1:]).mkdir(parents=True, exist_ok=True)
            paths = (f"{ROOT / name}{'/.' * (ROOT / name).is_dir()}" for name in names)
            call("cp", "-r", *paths, root / target[1:])
        elif instruction == "ENV":
            variables |= dict(pair.split("=") for pair in rest.split())
        else:
            image[instruction] = rest

    def image_command(*commands):
        """Join Dockerfile arguments in JSON form into a command line that runs in the root."""
        words = [word for line in commands for word in json.loads(line[line.index("[") :])]
        return in_chroot(root, words, BASE_ENV | variables, image["USER"], [image["VOLUME"]])

    start = image_command(image["ENTRYPOINT"], image["CMD"])
    health = image_command(image["HEALTHCHECK"])
    check_daemon(start, health, root / image["VOLUME"][1:])


def service(folder):
    """Run the commands of docs/service.md in a clean root, and then the systemd unit's command."""
    root, unit = create_root(folder), (ROOT / "docs/genrestream.service").read_text()
    call("git", "clone", "-q", ROOT, root / "checkout")
    (root / "checkout/stations.toml").touch()
    steps = re.search(r"```sh\n(.*?)```", (ROOT / "docs/service.md").read_text(), re.DOTALL)[1]
    steps = steps.replace(" --now", "")  # no systemd runs in the root
    before = "apt-get install -y --no-install-recommends systemd\ncd /checkout\n"
    # systemd would create these folders when it starts the unit.
    folders = ("/var/lib/genrestream", "/var/cache/genrestream")
    after = f"install -d -o genrestream {' '.join(folders)}"
    script = before + steps + after
    call(*in_chroot(root, ("sh", "-ec", script), BASE_ENV), stdout=subprocess.DEVNULL)
    unit = unit.replace("%S", "/var/lib").replace("%C", "/var/cache")
    keys = dict(re.findall(r"^(\w+)=(.*)", unit, re.MULTILINE))
    variables = BASE_ENV | dict(pair.split("=") for pair in keys["Environment"].split())
    start = keys["ExecStart"].split()
    start, health = (
        in_chroot(root, command, variables, keys["User"], folders)
        for command in (start, [start[0], "health"])
    )
    check_daemon(start, health, Path(root, folders[0][1:]))


if __name__ == "__main__":
    os.environ["no_proxy"] = "127.0.0.1"
    main((dockerfile, service), __doc__)
