"""Stations' titles, as clean text."""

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

LONGEST_ADVERTS_S = 600.0  # a station may never say that they are over
ADVERT = Title(None, LONGEST_ADVERTS_S)
# Playout systems send a whole record: A Band - text="A Song" song_spot="M" MediaBaseId="11"
FIELD = re.compile(r'\b(\w{1,30})="(.{0,500}?)"(?=[\s,;]*(?:\w{1,30}="|$))')
LONGEST_RECORD = 8_192  # characters; in Dalet's XML, the song's name comes after many other fields
DALET_ARTIST = ("DB_LEAD_ARTIST_NAME", "DB_DALET_ARTIST_NAME")  # the first that is filled is used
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
NO_TITLE = "no desc"  # as some servers fill the place
# Text in another alphabet that was read as Latin-1 has whole words of accented letters.
FOREIGN_WORD = re.compile(r"[¡-ÿ]{4}|(?<!\w)[À-ÿ]{2,3}(?!\w)")

logging.getLogger("bs4").setLevel(logging.ERROR)  # it would log each title that has a stray byte


def clean_title(text: str, charset: str | None = None) -> Title:
    """Mend wrong encodings and HTML entities, and leave one line without control characters."""
    text = _recoded(text[:LONGEST_RECORD], charset) if charset else text[:LONGEST_RECORD]
    mended = ftfy.fix_text(text, unescape_html=True, uncurl_quotes=False)
    record = " ".join(re.sub(r"[\0-\x1f\x7f-\x9f]", " ", mended).split()).replace('\\"', '"')
    line = _in_dalet_record(record) if "<RadioInfo" in record else _in_record(record)
    if END_OF_ADVERTS.search(line):
        return Title(None)
    advert = ADVERT_TITLE.fullmatch(line)
    if advert and advert["length"]:
        unit_s = 60 if advert["unit"].lower().startswith("m") else 1
        return Title(None, min(int(advert["length"]) * unit_s, LONGEST_ADVERTS_S))
    if advert or ADVERT_RECORD.search(record):
        return ADVERT
    return Title(line[:LONGEST_TITLE] if line.strip(" -") and line != NO_TITLE else None)


def credit(artist: str | None, title: str | None, charset: str | None = None) -> Title:
    return clean_title(" - ".join(part for part in (artist, title) if part), charset)


def id3_title(data: bytes, charset: str | None = None) -> Title | None:
    """None if there is no ID3 tag in it, or the tag speaks of something else."""
    with suppress(TinyTagException, ValueError):
        tags = TinyTag.get("a.mp3", BytesIO(data[data.index(b"ID3") :]), duration=False)
        return credit(tags.artist, tags.title, charset) if tags.title else None
    return None


def _recoded(text: str, charset: str) -> str:
    """Undo the work of a relay or a tagger that took text in the station's charset for Latin-1."""
    misread = fix_c1_controls(unescape_html(text))
    if FOREIGN_WORD.search(misread):
        with suppress(UnicodeError):
            original = misread.encode("sloppy-windows-1252")
            return UnicodeDammit(original, ["utf-8", charset]).unicode_markup or text
    return text


def _in_dalet_record(record: str) -> str:
    """An XML parser would refuse the many records that are cut short or hold a bare `&`."""

    def first_filled(tags: tuple[str, ...]) -> str:
        for tag in tags:
            value, closed, _ = record.partition(f"<{tag}>")[2].partition(f"</{tag}>")
            value = value.strip().removeprefix("<![CDATA[").removesuffix("]]>").strip()
            if closed and value:
                return value
        return ""

    return " - ".join(filter(None, map(first_filled, (DALET_ARTIST, DALET_SONG))))


def _in_record(record: str) -> str:
    found = [*FIELD.finditer(record)]
    fields = {field[1].lower(): field[2].strip() for field in reversed(found)}
    if len(fields) < 2 and not fields.keys() & {"title", "text", "url"}:
        return record
    artist = fields.get("artist") or record[: found[0].start()].strip(" -,")
    return " - ".join(filter(None, (artist, fields.get("title") or fields.get("text"))))


class IcySplitter:
    """Takes apart an Icecast or Shoutcast stream: audio, and after each `interval` a title."""

    def __init__(self, interval: int, charset: str | None) -> None:
        self._interval = self._audio_left = interval
        self._charset = charset
        self._block = self._last_block = b""  # its length in sixteens, then its text

    def split(self, data: bytes) -> list[bytes | Title]:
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
            return [Title(None, int(length[1]) / 1000) if length else ADVERT]
        # Whatever a station's charset, some of its titles come from files that are tagged in UTF-8.
        # Latin-1 is the default because it loses no byte.
        text = UnicodeDammit(match[1], ["utf-8", self._charset or "latin-1"]).unicode_markup
        return [clean_title(text or "", self._charset)]
