"""Creates and reads the files that hold the daemon's three access tokens."""

import os
import secrets
import stat
from contextlib import suppress
from pathlib import Path

from ..common.files import TOKEN_FILES, atomic_write, data_folder
from ..errors import GenrestreamError

MIN_TOKEN_LENGTH = 16

_READ_FILE, _OWNER_FILE, _PUSH_FILE = TOKEN_FILES


def token_path() -> Path:
    """Return the path of the token that allows reading."""
    return data_folder() / _READ_FILE


def owner_token_path() -> Path:
    """Return the path of the token that allows changes as well as reading."""
    return data_folder() / _OWNER_FILE


def push_token_path() -> Path:
    """Return the path of the token that allows a client to send audio to the daemon."""
    return data_folder() / _PUSH_FILE


def new_token() -> str:
    return secrets.token_urlsafe(18)


def read_or_create_token(path: Path) -> str:
    """Return the token in a file, creating the file with a new token if it is missing.

    Raises GenrestreamError if the file cannot be read or the token is too short.
    """
    try:
        token = path.read_text("utf-8-sig", "replace").strip()
        hide_from_others(path)  # it may have been copied, or written by hand
    except FileNotFoundError:
        token = new_token()
        with atomic_write(path, mode=0o600, make_folder=True) as file:
            file.write(f"{token}\n".encode())
    except OSError as error:
        raise GenrestreamError(f"cannot read the token in {path}: {error.strerror}") from error
    if len(token) < MIN_TOKEN_LENGTH:
        raise GenrestreamError(f"the token in {path} is too short: delete the file for a new one")
    return token


def hide_from_others(file: Path | int) -> bool:
    """Make a regular file private if every user can read it. Returns False if that fails.

    A file that only its group can read is left alone, since it was shared on purpose.
    """
    mode = os.stat(file).st_mode  # noqa: PTH116, since it may be a file descriptor
    if os.name != "posix" or not (stat.S_ISREG(mode) and mode & stat.S_IROTH):
        return True
    with suppress(OSError):
        os.chmod(file, mode & stat.S_IRWXU)  # noqa: PTH101
        return True
    return False
