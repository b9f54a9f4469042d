import os
import pty
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.servers import running
from tests.support import GENRESTREAM, assert_refused, genrestream, wait_for


def test_the_demo_says_that_it_is_synthesised_and_prints_plain_lines():
    result = genrestream("demo", "--speed", 99, "--port", 0)
    lines = result.stdout.splitlines()
    assert result.returncode == 0 and "synthesised" in result.stderr
    assert len(lines) == 151 and "\x1b" not in result.stdout
    assert {line.split()[2] for line in lines} >= {"electronic", "classical", "noise", "silence"}


def test_a_terminal_gets_the_live_view_and_ctrl_c_ends_it(endless, beat_wav):
    screen, terminal = pty.openpty()
    command = (*GENRESTREAM, "listen", endless(beat_wav), "--port", 0)
    env, shown = os.environ | {"TERM": "xterm", "COLUMNS": "100"}, b""
    with running(*command, stdout=terminal, stderr=terminal, env=env) as process:
        os.close(terminal)
        while b"BPM" not in shown:
            shown += os.read(screen, 65_536)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while data := os.read(screen, 65_536):
                shown += data
        assert process.wait(30) == 0
    os.close(screen)
    assert all(words in shown.decode() for words in ("ws://127.0.0.1:", "level", "━", "electronic"))
    assert b"Traceback" not in shown and b"\x1b[?25h" in shown  # the cursor is back


def test_it_ends_when_its_reader_does(endless, beat_wav):
    command = (*GENRESTREAM, "listen", endless(beat_wav), "--port", 0)
    with running(*command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(30) == 0


def test_open_opens_the_monitor_with_a_key_that_works_once(listen, endless, beat_wav, tmp_path):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    daemon = listen(endless(beat_wav), "--open", env={"BROWSER": str(browser)})
    opened = tmp_path / "opened"
    url, key = wait_for(lambda: opened.exists() and opened.read_text()).strip().split("#owner=")
    assert url == f"{daemon.url}/"
    assert [daemon.send("POST", "/api/sign-in", token=key)[0] for _ in range(2)] == [200, 401]


@pytest.mark.parametrize("command", ["classify WAV", "timeline WAV --csv", "models", "--help"])
def test_a_full_disk_under_standard_output_is_explained(beat_wav, command):
    arguments = command.replace("WAV", str(beat_wav)).split()
    with Path("/dev/full").open("wb") as full:
        result = subprocess.run(
            [*GENRESTREAM, *arguments], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert_refused(result, "standard output", "No space left")
