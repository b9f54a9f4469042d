"""A subprocess that lists sound cards and records from them, through PortAudio.

PortAudio lists devices only once, listing them again stops every open stream, and an unplugged card
can hang or abort it. Starting a new process for each attempt avoids all three problems.

    python -m genrestream.sources.capture list
    python -m genrestream.sources.capture check|record DEVICE HIGHEST_CHANNEL

Each command writes one line of JSON. `record` then writes blocks of audio: one byte that says
whether the card overflowed, followed by interleaved float32 samples.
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

# Windows lists a card under each of these APIs. The first has full names and takes any format.
SYSTEMS = ("Windows DirectSound", "Windows WASAPI", "MME")
NO_BLOCKING_READS = "Windows WDM-KS"
MME_NAME_LENGTH = 31  # characters; MME cuts names to this length
ALSA_CARD = re.compile(r" \(hw:(\d+),0\)$|(?<= \()hw:(\d+),")  # these numbers change at each boot
CARDS_FOLDER = Path("/sys/class/sound")

BLOCK_S = 0.05
BUFFER_S = 0.25  # the card's buffer, which covers the pauses of a busy machine
# If the user picks channels, open this many: a sound server mixes unopened ones into the others.
UNMIXED_CHANNELS = 8


def unique_devices(listed: list[Device]) -> list[Device]:
    """Return each sound card once, with a unique name that survives a reboot.

    PortAudio lists a card once for each sound API. Identical cards get their port added to their
    name. If the port is unknown they get "1 of 2", so that unplugging one stops both sources
    instead of swapping them.
    """
    devices: list[Device] = []
    rank = {system: place for place, system in enumerate(SYSTEMS)}
    for device in sorted(listed, key=lambda device: rank.get(device["system"], 0)):
        same = [known for known in devices if _is_listed_again(known, device)]
        if same:
            same[0]["default"] |= device["default"]
        elif device["system"] != NO_BLOCKING_READS:
            name = device["name"]
            devices.append(device | {"name": ALSA_CARD.sub("", name), "port": _port(name)})
    counts, seen = Counter(device["name"] for device in devices), Counter[str]()
    for device in devices:
        seen[name := device["name"]] += 1
        if counts[name] > 1:
            device["name"] += f" [{device['port'] or f'{seen[name]} of {counts[name]}'}]"
    return devices


def choose_device(devices: list[Device], wanted: str) -> Device:
    """Return the device named `wanted`, or else the only one whose name contains that text.

    An empty `wanted` means the default device. Raises GenrestreamError if no device matches, or if
    several do.
    """

    def names(device: Device) -> tuple[str, ...]:
        """Return the device's name with and without the port that tells identical cards apart."""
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
        raise GenrestreamError(f"{wanted!r} fits {fits}: give more of the name")
    return found[0]


def _is_listed_again(known: Device, device: Device) -> bool:
    """Return whether `device` is the same card as `known`, listed under another sound API."""
    name = device["name"]
    cut = len(name) >= MME_NAME_LENGTH - 1 and known["name"].startswith(name)  # less a final space
    return known["system"] != device["system"] and (known["name"] == name or cut)


def _port(name: str) -> str | None:
    """Return where an ALSA card is plugged in, such as `port 1-2`, or None if that is unknown."""
    card = ALSA_CARD.search(name)
    link = card and CARDS_FOLDER / f"card{card[1] or card[2]}" / "device"
    if not (link and os.path.exists(link)):
        return None
    return "port " + re.sub(r"^(\d+-[\d.]+):.*", r"\1", link.resolve().name)


def _import_sounddevice() -> Any:
    """Import and return `sounddevice`. Raises GenrestreamError if PortAudio is not installed."""
    try:
        import sounddevice
    except OSError as error:
        raise GenrestreamError(
            "PortAudio is missing: install it (on Debian, `apt install libportaudio2`), "
            "or listen to a file or a URL"
        ) from error
    return sounddevice


def _list_inputs() -> list[Device]:
    sounddevice = _import_sounddevice()
    listed = [
        {
            "index": device["index"],
            "name": device["name"].strip(),
            "channels": device["max_input_channels"],
            "rate": int(device["default_samplerate"]),
            "system": sounddevice.query_hostapis(device["hostapi"])["name"],
            "default": device["index"] == sounddevice.default.device[0],
        }
        for device in sounddevice.query_devices()
        if device["max_input_channels"]
    ]
    return unique_devices(listed)


def _record(wanted: str, highest_channel: int, *, check_only: bool) -> None:
    """Open a device and write its description, then its audio unless `check_only` is set."""
    sounddevice, device = _import_sounddevice(), choose_device(_list_inputs(), wanted)
    if highest_channel > device["channels"]:
        raise GenrestreamError(
            f"{device['name']!r} has no channel {highest_channel}: "
            f"choose from 1 to {device['channels']}"
        )
    needed = max(UNMIXED_CHANNELS, highest_channel) if highest_channel else 2
    channels = min(device["channels"], needed)
    frames = int(device["rate"] * BLOCK_S)
    try:
        with sounddevice.RawInputStream(
            device["rate"], 0, device["index"], channels, "float32", latency=BUFFER_S
        ) as stream:
            _print_json(device | {"channels": channels, "frames": frames})
            while not check_only:
                samples, overflowed = stream.read(frames)
                sys.stdout.buffer.write(bytes([overflowed]) + samples[:])
                sys.stdout.buffer.flush()
    except sounddevice.PortAudioError as error:
        raise GenrestreamError(
            f"cannot record from {device['name']!r} ({error.args[0]}): is another program using it?"
        ) from error


def _print_json(message: dict[str, Any]) -> None:
    print(json.dumps(message), flush=True)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    try:
        if sys.argv[1] == "list":
            _print_json({"devices": _list_inputs()})
        else:
            _record(sys.argv[2], int(sys.argv[3]), check_only=sys.argv[1] == "check")
    except GenrestreamError as error:
        _print_json({"error": str(error)})
