"""Extracts the titles that stations send, cleans their text, and recognises advert markers."""

import logging
import re
from contextlib import suppress
from io import BytesIO

import ftfy
import ftfy.bad_codecs
from bs4 import UnicodeDammit
from ftfy.fixes import fix_c1_controls, unescape_html
from tinytag import TinyTag, TinyTagException

from ...common.text import LONGEST_TITLE
from ..inlet import Title

LONGEST_ADVERTS_S = 600.0  # a limit, since a station may never mark the end of a break
ADVERT = Title(None, LONGEST_ADVERTS_S)
# Playout systems send a whole record: A Band - text="A Song" song_spot="M" MediaBaseId="11"
FIELD = re.compile(r'\b(\w{1,30})="(.{0,500}?)"(?=[\s,;]*(?:\w{1,30}="|$))')
LONGEST_RECORD = 8_192  # characters; in Dalet's XML, the song's name comes after many other fields
DALET_ARTIST = ("DB_LEAD_ARTIST_NAME", "DB_DALET_ARTIST_NAME")  # in order of preference
DALET_SONG = ("DB_SONG_NAME", "DB_DALET_TITLE_NAME")
ADVERT_RECORD = re.compile(r'song_spot="T"|adContext=', re.IGNORECASE)
ADVERT_FIELDS = re.compile(rb"adw_ad='true'|insertionType='(?:pre|mid)roll'", re.IGNORECASE)
ADVERT_TITLE = re.compile(
    r"ADWTAG_.*|AD_?BREAK_\d.*|(?:(?:live365|ad-trigger) - )?"
    r"(?:(?P<length>[1-9][0-9]{0,3})[ -]?(?P<unit>s|sec(?:ond)?s?|min(?:ute)?s?) )?"
    r"(?:advert(?:isement)?s?:?|ad[ _-]?(?:break|trigger)|commercial break|spot block(?: start)?)"
    r"(?: - advert(?:isement)?s?:?)?",
    re.IGNORECASE,
)
END_OF_ADVERTS = re.compile(r"spot block end|stop_ad_break", re.IGNORECASE)
NO_TITLE = "no desc"  # the placeholder of some servers
# Text in another alphabet that was read as Latin-1 has whole words of accented letters.
FOREIGN_WORD = re.compile(r"[¡-ÿ]{4}|(?<!\w)[À-ÿ]{2,3}(?!\w)")

logging.getLogger("bs4").setLevel(logging.ERROR)  # or it logs each title with a stray byte


def clean_title(text: str, charset: str | None = None) -> Title:
    """Turn a station's raw title into a `Title`: one clean line, no title, or an advert marker.

    This repairs wrong encodings and HTML entities, and extracts the artist and song from the
    records of playout systems. `charset` is the encoding that the user says the station has.
    """
    text = _repair_charset(text[:LONGEST_RECORD], charset) if charset else text[:LONGEST_RECORD]
    mended = ftfy.fix_text(text, unescape_html=True, uncurl_quotes=False)
    record = " ".join(re.sub(r"[\0-\x1f\x7f-\x9f]", " ", mended).split()).replace('\\"', '"')
    line = _title_in_dalet_record(record) if "<RadioInfo" in record else _title_in_record(record)
    if END_OF_ADVERTS.search(line):
        return Title(None)
    advert = ADVERT_TITLE.fullmatch(line)
    if advert and advert["length"]:
        unit_s = 60 if advert["unit"].lower().startswith("m") else 1
        return _advert(int(advert["length"]) * unit_s)
    if advert or ADVERT_RECORD.search(record):
        return ADVERT
    return Title(line[:LONGEST_TITLE] if line.strip(" -") and line != NO_TITLE else None)


def artist_title(artist: str | None, title: str | None, charset: str | None = None) -> Title:
    """Return the cleaned title "Artist - Title". Either part may be missing."""
    return clean_title(" - ".join(part for part in (artist, title) if part), charset)


def id3_title(data: bytes, charset: str | None = None) -> Title | None:
    """Return the title in the first ID3 tag in the data, or None if there is no such title."""
    with suppress(TinyTagException, ValueError):
        tags = TinyTag.get("a.mp3", BytesIO(data[data.index(b"ID3") :]), duration=False)
        return artist_title(tags.artist, tags.title, charset) if tags.title else None
    return None


def _repair_charset(text: str, charset: str) -> str:
    """Repair text in the station's charset that a relay or a tag editor has read as Latin-1."""
    misread = fix_c1_controls(unescape_html(text))
    if FOREIGN_WORD.search(misread):
        with suppress(UnicodeError):
            original = misread.encode("sloppy-windows-1252")
            return UnicodeDammit(original, ["utf-8", charset]).unicode_markup or text
    return text


def _title_in_dalet_record(record: str) -> str:
    """Return "Artist - Song" from the XML record of the Dalet playout system.

    An XML parser is not used: it would reject the many records that are cut short or hold a bare
    `&`.
    """

    def first_filled(tags: tuple[str, ...]) -> str:
        for tag in tags:
            value, closed, _ = record.partition(f"<{tag}>")[2].partition(f"</{tag}>")
            value = value.strip().removeprefix("<![CDATA[").removesuffix("]]>").strip()
            if closed and value:
                return value
        return ""

    return " - ".join(filter(None, map(first_filled, (DALET_ARTIST, DALET_SONG))))


def _title_in_record(record: str) -> str:
    """Return "Artist - Song" from a record of `name="value"` fields, or other text unchanged."""
    found = [*FIELD.finditer(record)]
    fields = {field[1].lower(): field[2].strip() for field in reversed(found)}
    if len(fields) < 2 and not fields.keys() & {"title", "text", "url"}:
        return record
    artist = fields.get("artist") or record[: found[0].start()].strip(" -,")
    return " - ".join(filter(None, (artist, fields.get("title") or fields.get("text"))))


def _advert(stated_s: float) -> Title:
    return Title(None, min(stated_s, LONGEST_ADVERTS_S))


class IcySplitter:
    """A parser that separates an Icecast or Shoutcast stream into audio and titles.

    Such a stream has a block of metadata after every `interval` bytes of audio.
    """

    def __init__(self, interval: int, charset: str | None) -> None:
        self._interval = self._audio_left = interval
        self._charset = charset
        self._block = self._last_block = b""  # a byte for its length / 16, then its text

    def split(self, data: bytes) -> list[bytes | Title]:
        """Add the stream's next bytes, and return their audio and any new titles, in order."""
        parts: list[bytes | Title] = []
        at = 0
        while at < len(data):
            if self._audio_left:
                parts.append(audio := data[at : at + self._audio_left])
                self._audio_left -= len(audio)
                at += len(audio)
                continue
            size = 1 + 16 * (self._block[0] if self._block else data[at])
            more = data[at : at + size - len(self._block)]
            self._block += more
            at += len(more)
            if len(self._block) == size:
                parts += self._title()
                self._block, self._audio_left = b"", self._interval
        return parts

    def _title(self) -> list[Title]:
        # A title may hold quotes, and even `';`: it ends where the next field or the block does.
        match = re.search(
            rb"StreamTitle='(.*?)';?(?=(?<=;)\s*\w+='|\s*\0|\s*\Z)", self._block, re.S
        )
        if self._block == self._last_block or not (match or ADVERT_FIELDS.search(self._block)):
            return []
        self._last_block = self._block
        if not match or ADVERT_FIELDS.search(self._block):
            length = re.search(rb"durationMilliseconds='(\d{1,7})'", self._block)
            return [_advert(int(length[1]) / 1000) if length else ADVERT]
        # UTF-8 is tried first, since any station has some files that are tagged in it.
        # Latin-1 is the default because it loses no byte.
        text = UnicodeDammit(match[1], ["utf-8", self._charset or "latin-1"]).unicode_markup
        return [clean_title(text or "", self._charset)]
