"""The titles that are taken from a now-playing file while a DJ tool writes it."""

import asyncio
import os

import pytest
from genrestream.outputs.live_state import LiveState
from genrestream.service import title_files
from genrestream.sources.source import SourceSettings
from hypothesis import given
from hypothesis import strategies as st

VIRTUAL_DJ = "VirtualDJ History 2026/03/28\r\n------------------------------\r\n"


def titles_of(folder, *texts, stale=None):
    """The title after each text is written. The file may be left over with the text `stale`."""

    class Booth:
        name, settings = "booth", SourceSettings("-", title_file=str(folder / "now.txt"))

    def write(text, time):
        (folder / "draft").write_bytes(text.encode())
        os.utime(folder / "draft", time and (time, time))
        (folder / "draft").replace(folder / "now.txt")

    async def follow():
        told, titles = asyncio.Queue(), []
        live_state = LiveState(stations={"booth": Booth()})
        write(stale or texts[0], 1 if stale else None)
        task = asyncio.create_task(
            title_files.TitleFileWatcher(live_state, lambda *a: told.put_nowait(a)).run()
        )
        await asyncio.sleep(0.5 if stale else 0)
        for number, text in enumerate(texts):
            if number or stale:
                write(text, 10 + number)
            titles.append((await asyncio.wait_for(told.get(), 20))[2])
        task.cancel()
        return titles

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(title_files, "POLL_S", 0.001)
        return asyncio.run(follow())


@pytest.mark.parametrize(
    "text",
    [
        "22:54 : A Band - A Song",
        "9:54 PM : A Band - A Song",
        "[22:54:10] A Band - A Song",
        "22:54 - A Band - A Song",
        "22:54\tA Band - A Song",
        f"{VIRTUAL_DJ}22:54 : A Band - A Song\r\n",
        VIRTUAL_DJ + "22:50 : An Earlier Band - An Earlier Song\r\n" * 30_000 + "A Band - A Song",
        "Another Band - Another Song\nA Band - A Song\n",
        "22:50 : Intro\n22:54 : A Band - A Song",
        "\ufeffA Band\r\nA Song\r\n",
    ],
    ids=lambda text: text[-40:],
)
def test_a_time_and_earlier_entries_are_no_part_of_the_title(tmp_path, text):
    assert titles_of(tmp_path, text) == ["A Band - A Song"]


@pytest.mark.parametrize(
    "text",
    [
        "4:44 - Jay-Z",
        "10:15 Saturday Night - The Cure",
        "A Band\nA Song - 2011 Remaster",
        "A Band - Not Playing",
        "Nothing",
    ],
)
def test_a_title_that_only_looks_like_more_stays_whole(tmp_path, text):
    assert titles_of(tmp_path, text) == [text.replace("\n", " - ")]


@pytest.mark.parametrize(
    "text",
    [
        "No Track Playing",
        "no song is currently playing.",
        "Nothing playing",
        "[Not playing]",
        "Spotify is not running",
        " - ",
        "22:54 :  - ",
        VIRTUAL_DJ,
        f"{VIRTUAL_DJ}22:54 : A Band - A Song\r\n{VIRTUAL_DJ}",
    ],
)
def test_a_text_that_names_no_track_ends_the_title(tmp_path, text):
    assert titles_of(tmp_path, "A - B", text) == ["A - B", None]


@given(
    st.lists(st.text("abé", min_size=1), min_size=2, max_size=4), st.sampled_from(["\n", "\r\n"])
)
def test_a_growing_list_gives_each_new_entry(tmp_path_factory, entries, end):
    texts = [end.join(entries[:count]) + end for count in range(1, len(entries) + 1)]
    assert titles_of(tmp_path_factory.mktemp("list"), *texts, texts[-1]) == [*entries, entries[-1]]


def test_a_list_may_grow_at_its_top_or_from_the_last_set(tmp_path):
    texts = ("A - 1", "B - 2\nA - 1", "C - 3\nB - 2\nA - 1")
    assert titles_of(tmp_path, *texts) == ["A - 1", "B - 2", "C - 3"]
    assert titles_of(tmp_path, "Old\nNew", stale="Old") == ["New"]
