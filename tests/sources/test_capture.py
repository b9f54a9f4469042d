import pytest
from genrestream import GenrestreamError
from genrestream.sources import capture
from genrestream.sources.capture import choose_device, unique_devices

CABLE, MIX = "CABLE Output (VB-Audio Virtual Cable)", "Stereo Mix (Realtek High Definition Audio)"
WINDOWS = [
    *(("MME", name[:31].strip()) for name in ("Microsoft Sound Mapper - Input", MIX, CABLE)),
    *((f"Windows {system}", n) for system in ("DirectSound", "WASAPI") for n in (CABLE, MIX)),
    ("Windows WDM-KS", "CABLE Output (VB-Audio Point)"),
    ("Windows WDM-KS", "Stereo Mix (Realtek HD Audio Stereo input)"),
]


def seen(listed, default=0):
    return unique_devices(
        [
            {"index": index, "system": system, "name": name, "default": index == default}
            for index, (system, name) in enumerate(listed)
        ]
    )


def test_a_device_is_chosen_by_name_and_never_guessed():
    names = ["USB Audio CODEC", "USB Audio", "Built-in"]
    for order in (names, names[::-1]):
        devices = seen([("Core Audio", name) for name in order], order.index("Built-in"))
        chosen = [choose_device(devices, wanted)["name"] for wanted in ("usb audio", "codec", "")]
        assert chosen == ["USB Audio", "USB Audio CODEC", "Built-in"]
        for wanted, words in (("USB", "fits"), ("Mixer", "no input device")):
            with pytest.raises(GenrestreamError, match=words):
                choose_device(devices, wanted)


@pytest.mark.parametrize(
    ("wanted", "name"),
    [("CABLE Output", CABLE), ("Stereo Mix", MIX), (CABLE[:31], CABLE), ("", MIX)],
)
def test_windows_has_each_card_once_under_its_whole_name(wanted, name):
    device = choose_device(seen(WINDOWS, default=1), wanted)
    assert (device["name"], device["system"]) == (name, "Windows DirectSound")


def test_twins_go_by_their_ports_and_neither_stands_in_for_the_other(tmp_path, monkeypatch):
    def plugged(**ports):
        monkeypatch.setattr(capture, "CARDS_FOLDER", folder := tmp_path / str(ports))
        for card, port in ports.items():
            (folder / card / f"{port}:1.0").mkdir(parents=True)
            (folder / card / "device").symlink_to(f"{port}:1.0")
        return seen([("ALSA", f"CODEC: - (hw:{card[-1]},0)") for card in ports])

    first, second = (device["name"] for device in plugged(card1="1-2", card2="1-3.1"))
    assert (first, second) == ("CODEC: - [port 1-2]", "CODEC: - [port 1-3.1]")
    assert choose_device(plugged(card1="1-3.1", card2="1-2"), "port 1-2")["index"] == 1
    alone = plugged(card2="1-3.1")
    assert choose_device(alone, second) == choose_device(alone, "codec")
    with pytest.raises(GenrestreamError, match="no input device"):
        choose_device(alone, first)


def test_twins_without_ports_are_found_only_together():
    twins = seen([("Core Audio", "CODEC")] * 2)
    assert choose_device(twins, "CODEC [2 of 2]")["index"] == 1
    with pytest.raises(GenrestreamError, match="no input device"):
        choose_device(seen([("Core Audio", "CODEC")]), twins[0]["name"])
