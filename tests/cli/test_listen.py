import os
import pty
import signal
import subprocess
from contextlib import suppress

from tests.servers import running
from tests.support import GENRESTREAM, genrestream, wait_for


def test_the_demo_says_that_it_is_synthesised_and_prints_plain_lines():
    result = genrestream("demo", "--speed", 99, "--port", 0)
    lines = result.stdout.splitlines()
    assert result.returncode == 0 and "synthesised" in result.stderr
    assert len(lines) == 139 and "\x1b" not in result.stdout
    assert {line.split()[2] for line in lines} >= {"electronic", "classical", "noise", "silence"}


def test_a_terminal_gets_the_live_view_and_ctrl_c_ends_it():
    screen, terminal = pty.openpty()
    command = (*GENRESTREAM, "demo", "--port", 0, "--speed", 3)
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


def test_it_ends_when_its_reader_does():
    with running(*GENRESTREAM, "demo", "--port", 0, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(30) == 0


def test_open_opens_the_monitor(listen, beat_wav, tmp_path):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    browser.chmod(0o755)
    daemon, opened = listen(beat_wav, "--open", env={"BROWSER": str(browser)}), tmp_path / "opened"
    assert wait_for(lambda: opened.exists() and opened.read_text()) == f"{daemon.url}/\n"
