"""Runs the steps of an installation in a clean Debian root, and then the daemon that they make.

python tools/container.py dockerfile    as `compose.yaml` would run it, but without an engine
python tools/container.py service       the commands in docs/service.md, and the unit's command

It needs root and debootstrap. The root shares this machine's network, and takes port 8740.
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
BUILDING = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "PIP_CERT": "/etc/builder.pem"}
MOUNTS = 'mount --rbind /dev "$0/dev"; mount -t proc proc "$0/proc"; mount -t tmpfs tmp "$0/tmp"'


def clean_root(folder):
    call(
        "debootstrap",
        "--variant=minbase",
        "bookworm",
        root := folder / "root",
        stdout=subprocess.DEVNULL,
    )
    shutil.copy("/etc/hosts", root / "etc")
    shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/builder.pem")
    return root


def inside(root, command, variables, user="0", writable=()):
    """A command line. With `writable`, the rest of the root is read-only."""
    binds = "".join(f'mount --bind "$0{path}" "$0{path}"; ' for path in writable)
    if writable:
        binds = f'mount --bind "$0" "$0"; {binds}mount -o remount,bind,ro "$0"; '
    settings = (f"{name}={value}" for name, value in variables.items())
    chroot = ("chroot", f"--userspec={user}", root, "env", "-i", *settings, *command)
    return ["unshare", "--mount", "sh", "-ec", f'{binds}{MOUNTS}; exec "$@"', root, *chroot]


def try_daemon(start, health, data):
    """It starts with no sources, and without compiling."""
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
    root, variables, image = clean_root(folder), {}, {}
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    for instruction, rest in re.findall(r"^([A-Z]+) (.*)", text, re.MULTILINE):
        if instruction == "RUN":
            call(*inside(root, ("sh", "-c", rest), BUILDING | variables), stdout=subprocess.DEVNULL)
        elif instruction == "COPY":
            *names, target = rest.split()
            (root / target[1:]).mkdir(parents=True, exist_ok=True)
            paths = (f"{ROOT / name}{'/.' * (ROOT / name).is_dir()}" for name in names)
            call("cp", "-r", *paths, root / target[1:])
        elif instruction == "ENV":
            variables |= dict(pair.split("=") for pair in rest.split())
        else:
            image[instruction] = rest

    def running(*commands):
        words = [word for own in commands for word in json.loads(own[own.index("[") :])]
        return inside(root, words, BUILDING | variables, image["USER"], [image["VOLUME"]])

    start, health = running(image["ENTRYPOINT"], image["CMD"]), running(image["HEALTHCHECK"])
    try_daemon(start, health, root / image["VOLUME"][1:])


def service(folder):
    root, unit = clean_root(folder), (ROOT / "docs/genrestream.service").read_text()
    call("git", "clone", "-q", ROOT, root / "checkout")
    (root / "checkout/stations.toml").touch()
    steps = re.search(r"```sh\n(.*?)```", (ROOT / "docs/service.md").read_text(), re.DOTALL)[1]
    steps = steps.replace(" --now", "")  # no systemd runs in the root
    before = "apt-get install -y --no-install-recommends systemd\ncd /checkout\n"
    # What systemd would do as it starts the unit:
    folders = ("/var/lib/genrestream", "/var/cache/genrestream")
    after = f"install -d -o genrestream {' '.join(folders)}"
    call(*inside(root, ("sh", "-ec", before + steps + after), BUILDING), stdout=subprocess.DEVNULL)
    keys = dict(
        re.findall(
            r"^(\w+)=(.*)", unit.replace("%S", "/var/lib").replace("%C", "/var/cache"), re.MULTILINE
        )
    )
    variables = BUILDING | dict(pair.split("=") for pair in keys["Environment"].split())
    start = keys["ExecStart"].split()
    start, health = (
        inside(root, own, variables, keys["User"], folders) for own in (start, [start[0], "health"])
    )
    try_daemon(start, health, Path(root, folders[0][1:]))


if __name__ == "__main__":
    os.environ["no_proxy"] = "127.0.0.1"
    main((dockerfile, service), __doc__)
