"""Merges the spellings of one genre, unless the user says otherwise."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from ..errors import GenrestreamError
from .libraries.library import exact_name

# What programs and people write for no genre at all, as `gist` gives it.
BLANKS = {"-", "?", "na", "none", "unknown", "unknowngenre", "genre", "nogenre"}
# What libraries file the rest under. ID3v1 has `Other`, and 255 for no genre.
CATCH_ALLS = (
    *("Other", "Others", "Other Genre", "Misc", "Miscellaneous", "Various", "General", "Default"),
    *("Undefined", "Unspecified", "Unclassified", "Unclassifiable", "Uncategorized", "Unsorted"),
    *("Uncategorised", "Untagged", "Not Set", "Null", "Genre Unknown", "General Unclassifiable"),
    *("255", "Andere", "Sonstige", "Sonstiges", "Unbekannt", "Unbekanntes Genre", "Autre"),
    *("Autres", "Divers", "Inconnu", "Genre inconnu", "Otro", "Otros", "Desconocido"),
    *("Género desconocido", "Desconhecido", "Altro", "Sconosciuto", "Genere sconosciuto"),
    *("Overige", "Onbekend", "Другое", "Неизвестный жанр", "その他", "其他", "未知", "기타"),
)
# Download sites put their address in the tag.
WEB_ADDRESS = re.compile(r"https?://|\bwww\.|\w\.(?:com|net|org|info|ru)\b", re.IGNORECASE)
SAME = {
    "drumandbass": ("dnb", "dandb", "drumbass", "drumnbass", "drumsandbass"),
    "rnb": ("randb", "rhythmandblues", "rhythmnblues", "randbsoul", "rb"),
    "hiphop": ("rap", "hiphoprap", "raphiphop", "rapandhiphop", "hiphopandrap"),
    "rockandroll": ("rocknroll",),
    "ukgarage": ("ukg",),
    "psytrance": ("psychedelictrance",),
    "breakbeat": ("breaks", "breakbeats"),
}
GISTS = {other: usual for usual, others in SAME.items() for other in others}


class Name(NamedTuple):
    genre: str  # empty for tracks to leave out
    style: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, self))


class Rename(NamedTuple):
    pattern: str  # in which * stands for anything
    name: Name

    @classmethod
    def parse(cls, text: str) -> "Rename":
        old, equals, new = text.partition("=")
        if not (equals and old.strip()):
            raise GenrestreamError("--rename takes OLD=NEW, such as 'Deep House=House'")
        parts = [exact_name(p, "--rename") if p.strip() else "" for p in new.split(":", 1)]
        return cls(exact_name(old, "--rename"), Name(*parts))

    @property
    def keeps_apart(self) -> bool:
        """`X=X` is that very spelling, and none that would be merged with it."""
        return self.name == Name(self.pattern)

    def fits(self, spellings: list[str]) -> bool:
        if "*" not in self.pattern:
            return gist(self.pattern) in map(gist, spellings)
        literal = re.sub(r"([\[?])", r"[\1]", self.pattern.casefold())
        return any(fnmatchcase(spelling.casefold(), literal) for spelling in spellings)


@cache
def gist(spelling: str) -> str:
    """The same for `Drum & Bass`, `DnB` and `drum'n'bass`."""
    letters = unicodedata.normalize("NFKD", spelling.casefold())
    letters = re.sub(r"(?<=[a-z])[\u0300-\u036f]+", "", letters)
    letters = re.sub(r"[&+]|(?<=\w)\W+n\W+(?=\w)", "and", letters)
    kept = "".join(c for c in letters if unicodedata.category(c)[0] in "LMN") or letters
    return GISTS.get(kept, kept)


def usual_spellings(spellings: Iterable[str], known: Iterable[str] = ()) -> dict[str, str]:
    """For each, a known name of the same gist, or else the commonest. Blanks become empty."""
    counts, usual = Counter(spellings), {gist(name): name for name in known}
    for spelling, _ in counts.most_common():
        usual.setdefault(gist(spelling), "" if gist(spelling) in BLANKS else spelling)
    return {spelling: usual[gist(spelling)] for spelling in counts}


def is_no_genre(spelling: str) -> bool:
    """Whether tracks with this label have nothing in common that a model could learn."""
    return gist(spelling) in map(gist, CATCH_ALLS) or bool(WEB_ADDRESS.search(spelling))


def names_of(
    spellings: Sequence[str], renames: Sequence[Rename], known: Iterable[Name]
) -> dict[str, Name]:
    """What each spelling is called. One that is a known genre's style becomes that style."""
    by_word = {name.style or name.genre: name for name in sorted(known, key=lambda n: not n.style)}
    usual = usual_spellings(spellings, by_word)
    usual = {
        spelling: "" if is_no_genre(word) and word not in by_word else word
        for spelling, word in usual.items()
    }
    exact = {word.casefold(): Name(word) for word in usual.values()}
    exact |= {word.casefold(): name for word, name in by_word.items()}

    groups = defaultdict(list)
    for spelling in usual:
        groups[gist(spelling)].append(spelling)
    apart = {rule.pattern.casefold(): rule.name for rule in renames if rule.keeps_apart}

    def name_of(spelling: str) -> Name:
        rules = (r for r in renames if not r.keeps_apart and r.fits(groups[gist(spelling)]))
        merged = next((rule.name for rule in rules), Name(usual[spelling]))
        genre, style = apart.get(spelling.casefold(), merged)
        name = exact.setdefault(genre.casefold(), Name(genre))
        return Name(name.genre, style or name.style)

    for rule in renames:
        if not rule.fits([*usual]):
            raise GenrestreamError(f"--rename: no genre is spelt {rule.pattern!r}; see --list")
    return {spelling: name_of(spelling) for spelling in usual}
