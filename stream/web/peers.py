"""Tells whether a connection comes from the user who runs the daemon."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from starlette.requests import HTTPConnection

from ..common.addresses import is_loopback

SOCKET_TABLES = (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))
ROOT_UID = 0


def is_own_user(request: HTTPConnection) -> bool:
    """Whether the client is on this machine and, on Linux, belongs to our user or to root."""
    client_host, client_port = request.scope["client"]
    server_host, server_port = request.scope["server"]
    if client_host != server_host and not is_loopback(client_host):
        return False
    if sys.platform == "linux":
        return _socket_owners(client_port, server_port) <= {os.geteuid(), ROOT_UID}
    return True


def _socket_owners(local_port: int, remote_port: int) -> set[int]:
    owners = set()
    for table in SOCKET_TABLES:
        with suppress(OSError):  # there is no second table without IPv6
            for line in table.read_text("ascii").splitlines():
                _, local, remote, _, _, _, _, uid, *_ = line.split()
                if local.endswith(f":{local_port:04X}") and remote.endswith(f":{remote_port:04X}"):
                    owners.add(int(uid))
    return owners
