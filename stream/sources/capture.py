"""PortAudio, in a process of its own.

PortAudio lists devices once, and listing them again stops every open stream; an unplugged card
can hang or abort it. A new process for each attempt is safe from all three.

    python -m genrestream.sources.capture list
    python -m genrestream.sources.capture check|record DEVICE CHANNELS

One line of JSON is written. `record` follows it with blocks: a byte that says whether the card
overflowed, then float32 frames.

Sound cards by the names that people see. PortAudio's own list has each several times.
"""

import json
import os
import re
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from ..errors import GenrestreamError

Device = dict[str, Any]

# Windows lists a card under each of these. The first has whole names and takes any format.
SYSTEMS = ("Windows DirectSound", "Windows WASAPI", "MME")
NO_BLOCKING_READS = "Windows WDM-KS"
CUT_NAME = 31  # MME's longest
ALSA_CARD = re.compile(r" \(hw:(\d+),0\)$|(?<= \()hw:(\d+),")  # numbers shift from boot to boot
CARDS_FOLDER = Path("/sys/class/sound")


def as_people_see_them(listed: list[Device]) -> list[Device]:
    """Each card once, and with a name of its own."""
    devices: list[Device] = []
    rank = {system: place for place, system in enumerate(SYSTEMS)}
    for device in sorted(listed, key=lambda own: rank.get(own["system"], 0)):
        same = [known for known in devices if _is_listed_again(known, device)]
        if same:
            same[0]["default"] |= device["default"]
        elif device["system"] != NO_BLOCKING_READS:
            name = device["name"]
            devices.append(device | {"name": ALSA_CARD.sub("", name), "port": _port(name)})
    counts, seen = Counter(device["name"] for device in devices), Counter[str]()
    for device in devices:
        seen[name := device["name"]] += 1
        if counts[name] > 1:  # without a port, losing one of them stops both, rather than swap them
            device["name"] += f" [{device['port'] or f'{seen[name]} of {counts[name]}'}]"
    return devices


def choose(devices: list[Device], wanted: str) -> Device:
    """The device of that name, or the only one whose name holds it; with no name, the default."""

    def names(device: Device) -> tuple[str, ...]:
        """A card keeps the name that it had beside its twin."""
        at_its_port = [f"{device['name']} [{device['port']}]"] if device["port"] else []
        return tuple(name.casefold() for name in (device["name"], *at_its_port))

    if not wanted:
        found = [device for device in devices if device["default"]]
    else:
        found = [d for d in devices if wanted.casefold() in names(d)]
        found = found or [d for d in devices if any(wanted.casefold() in n for n in names(d))]
    if not found:
        missing = f"no input device {wanted!r}" if wanted else "no default input device"
        raise GenrestreamError(f"there is {missing}: plug one in, or see `genrestream devices`")
    if len(found) > 1:
        fits = " and ".join(sorted(repr(device["name"]) for device in found))
        raise GenrestreamError(f"{wanted!r} fits {fits}: give more of it")
    return found[0]


def _is_listed_again(known: Device, device: Device) -> bool:
    name = device["name"]
    cut = len(name) >= CUT_NAME - 1 and known["name"].startswith(name)  # it may have lost a space
    return known["system"] != device["system"] and (known["name"] == name or cut)


def _port(name: str) -> str | None:
    """Where an ALSA card is plugged in, such as `port 1-2`."""
    card = ALSA_CARD.search(name)
    link = card and CARDS_FOLDER / f"card{card[1] or card[2]}" / "device"
    if not (link and os.path.exists(link)):
        return None
    return "port " + re.sub(r"^(\d+-[\d.]+):.*", r"\1", link.resolve().name)


BLOCK_S = 0.05
BUFFER_S = 0.25  # of the card's own, which covers a busy machine's pauses
UNMIXED = 8  # channels to open for a choice: a sound server mixes those left out into the rest


def portaudio() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise GenrestreamError(
            "PortAudio is missing: install it (on Debian, `apt install libportaudio2`), "
            "or listen to a file or a URL"
        ) from error
    return sounddevice


def inputs() -> list[Device]:
    audio = portaudio()
    listed = [
        {
            "index": device["index"],
            "name": device["name"].strip(),
            "channels": device["max_input_channels"],
            "rate": int(device["default_samplerate"]),
            "system": audio.query_hostapis(device["hostapi"])["name"],
            "default": device["index"] == audio.default.device[0],
        }
        for device in audio.query_devices()
        if device["max_input_channels"]
    ]
    return as_people_see_them(listed)


def record(wanted: str, highest_channel: int, *, check_only: bool) -> None:
    audio, device = portaudio(), choose(inputs(), wanted)
    if highest_channel > device["channels"]:
        raise GenrestreamError(
            f"{device['name']!r} has no channel {highest_channel}: "
            f"choose from 1 to {device['channels']}"
        )
    channels = min(device["channels"], max(UNMIXED, highest_channel) if highest_channel else 2)
    frames = int(device["rate"] * BLOCK_S)
    try:
        with audio.RawInputStream(
            device["rate"], 0, device["index"], channels, "float32", latency=BUFFER_S
        ) as stream:
            say(device | {"channels": channels, "frames": frames})
            while not check_only:
                samples, overflowed = stream.read(frames)
                sys.stdout.buffer.write(bytes([overflowed]) + samples[:])
                sys.stdout.buffer.flush()
    except audio.PortAudioError as error:
        raise GenrestreamError(
            f"cannot record from {device['name']!r} ({error.args[0]}): is another program using it?"
        ) from error


def say(message: dict[str, Any]) -> None:
    print(json.dumps(message), flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    try:
        if sys.argv[1] == "list":
            say({"devices": inputs()})
        else:
            record(sys.argv[2], int(sys.argv[3]), check_only=sys.argv[1] == "check")
    except GenrestreamError as error:
        say({"error": str(error)})
