"""The live edge of DASH stations, and manifests that would multiply in memory."""

import time
import tracemalloc
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from genrestream import GenrestreamError
from genrestream.sources.radio import dash, playlists
from hypothesis import given
from hypothesis import strategies as st

from tests.servers import reply
from tests.sources import samples
from tests.sources.tones import PART_S, Listener, tone

BASE = "http://127.0.0.1/a/list"
STATIC = 'mediaPresentationDuration="PT50000S"'
LONG = "x" * 100_000


def template(media="$Number$", timeline=""):
    inner = timeline and f"<SegmentTimeline>{timeline}</SegmentTimeline>"
    return f'<SegmentTemplate duration="1" media="{media}">{inner}</SegmentTemplate>'


def manifest(description, kind=STATIC):
    return samples.MPD.format(kind, description)


@pytest.mark.parametrize(("late_s", "delay"), [(4, "PT6S"), (4, ""), (15, "PT20S")])
def test_segments_that_come_late_play_without_a_gap(station, late_s, delay):
    part_s = 4 * PART_S
    began = time.time() - 12 * part_s

    def segment(number):
        def route(request):
            is_there = time.time() > began + (number + 1) * part_s + late_s
            (reply(tone(number, seconds=part_s)) if is_there else reply(status=404))(request)

        return route

    for number in range(50):
        station.add(f"/media/{number}", segment(number))
    start = datetime.fromtimestamp(began, UTC).isoformat()
    kind = f'type="dynamic" availabilityStartTime="{start}" suggestedPresentationDelay="{delay}"'
    numbered = '<SegmentTemplate timescale="125" duration="256" startNumber="0" media="$Number$"/>'
    listener = Listener(station.add("/list", reply(manifest(numbered, kind))))
    heard = listener.connect(22, at_most=22)
    assert heard == [heard[0] + n // 4 for n in range(22)] and listener.gaps == []


@pytest.mark.parametrize("repeats", [-1, 15_768_000 - 1])
def test_the_newest_part_of_a_year_old_timeline_is_the_present_one(repeats):
    text = manifest(template("$Number$-$Time$", f'<S t="0" d="2" r="{repeats}"/>'), samples.LIVE)
    parts = dash.parse(text, BASE, 60 + 365 * 86_400 + 1).parts
    assert parts[-1].link.reference == "media/15768000-31535998" and len(parts) == 90


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(0, 80)), min_size=1, max_size=6))
def test_a_live_timeline_lists_the_end_of_what_a_static_one_does(runs):
    description = template(
        "{$Number%04d$}$$$Time$", "".join('<S d="{}" r="{}"/>'.format(*r) for r in runs)
    )
    whole = dash.parse(manifest(description), BASE, 0).parts
    live = dash.parse(manifest(description, samples.LIVE), BASE, 1e6).parts
    assert whole[0].link.reference == "media/{0001}$0" and len(whole) == sum(r + 1 for _, r in runs)
    assert live == [p for p in whole if p.order + p.seconds > sum(p.seconds for p in whole) - 180]


def test_a_recording_that_repeats_to_its_end_keeps_its_last_short_part():
    text = manifest(template(timeline='<S d="4" r="-1"/>'), 'mediaPresentationDuration="PT10S"')
    assert [part.order for part in dash.parse(text, BASE, 0).parts] == [0, 4, 8]


def many(form):
    return "".join(form.format(n) for n in range(2_000))


def media_playlist(head):
    return f"#EXT-X-TARGETDURATION:1\n{head}\n" + "#EXTINF:1,\na\n" * 2_000


FEW = 'mediaPresentationDuration="PT2000S"'  # enough to show the growth, without using gigabytes
MULTIPLYING = {
    "a long BaseURL": manifest(f"<BaseURL>{LONG}/</BaseURL>{template()}", FEW),
    "a long BaseURL of a list": manifest(
        f'<BaseURL>{LONG}</BaseURL><SegmentList duration="1">{many("<SegmentURL/>")}</SegmentList>'
    ),
    "URLs that add up": manifest(f"<BaseURL>{LONG[:4_000]}/</BaseURL>{template()}"),
    "a long template": manifest(template(LONG), FEW),
    "a long id": manifest(template("$RepresentationID$"), FEW).replace('id="a"', f'id="{LONG}"'),
    "wide variables": manifest(template("$Number%099d$" * 300), FEW),
    "empty variables": manifest(template("$RepresentationID$" * 200)).replace('id="a"', 'id=""'),
    "a long time": manifest(template(timeline=f'<S t="{"9" * 300}" d="1" r="99999"/>')),
    "a long namespace": manifest(f'<a xmlns="{LONG}">{many("<b{}/>")}</a>{template()}'),
    "a default attribute": manifest(many("<b/>") + template()).replace(
        "<MPD", f'<!DOCTYPE MPD [<!ATTLIST b c CDATA "{LONG}">]><MPD'
    ),
    "an entity": manifest(many("&e;") + template()).replace(
        "<MPD", f'<!DOCTYPE MPD [<!ENTITY e "{LONG}">]><MPD'
    ),
    "a long IV": media_playlist(f'#EXT-X-KEY:METHOD=AES-128,URI="k",IV=0x{"0" * 100_000}'),
    "a long range": media_playlist(f'#EXT-X-MAP:URI="i",BYTERANGE="{"9" * 4_000}@0"'),
    "a long sequence number": media_playlist(f"#EXT-X-MEDIA-SEQUENCE:{'9' * 4_000}"),
}
HARMLESS = {
    "endless repeats": manifest(template(timeline=f'<S d="1" r="{10**18}"/>')),
    "many representations": manifest(template() + many('<Representation id="{}"/>'), FEW),
    "a long key URL": media_playlist(f'#EXT-X-KEY:METHOD=AES-128,URI="{LONG}"'),
    "a long map URL": media_playlist(f'#EXT-X-MAP:URI="{LONG}"'),
}


@pytest.mark.parametrize("name", [*MULTIPLYING, *HARMLESS])
def test_a_small_manifest_is_refused_or_takes_little_memory(name):
    text, parts = (MULTIPLYING | HARMLESS)[name], None
    tracemalloc.start()
    try:
        with suppress(GenrestreamError):
            parts = (dash.parse if "<MPD" in text else playlists.parse_hls)(text, BASE, 0).parts
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (parts is None) == (name in MULTIPLYING) and peak_bytes < 40e6


def test_a_url_that_is_too_long_is_refused_with_the_limit(station):
    listener = Listener(station.add("/list", reply(MULTIPLYING["a long BaseURL"])))
    assert listener.connect() == [] and "more than 4,096 characters" in str(listener.error)
