"""The start times of a logger's files that are numbered parts of one recording."""

from datetime import UTC
from pathlib import Path

import pytest
from genrestream.backfill.file_times import file_times, place_parts

from tests.store.histories import at

TWO_PM = at("2026-03-28T14:00Z")


def minutes(*endings, length_s=600):
    """Return each file's start, counted from 14:00, or else its error message."""
    files = [Path(f"/logs/2026-03-28_{ending}.wav") for ending in endings]
    times = file_times(files, UTC, TWO_PM + 86_400)
    placed = place_parts(times, lambda path, _: length_s if path in files else None).values()
    return [str(p) if isinstance(p, Exception) else (p.started - TWO_PM) / 60 for p in placed]


@pytest.mark.parametrize(
    ("first", "later", "second_number"),
    [
        *(("1400", "1400_{}", 1), ("1400", "1400-{}", 2), ("1400_0", "1400_{}", 1)),
        *(("1400_01", "1400_{:02}", 2), ("14-00-00", "14-00-00-{:04}", 1)),
        *(("1400 Part 1", "1400 Part {}", 2), ("1400_set_000", "1400_set_{:03}", 1)),
        *(("1400 (part 1 of 12)", "1400 (part {} of 12)", 2), ("1400.pt1", "1400.pt{}", 2)),
        *(("140000Z_1", "140000Z_{}", 2), ("1400-1800_1", "1400-1800_{}", 2)),
        ("1400_to_2026-03-28_1800_1", "1400_to_2026-03-28_1800_{}", 2),
    ],
)
def test_numbered_parts_follow_each_other_in_any_order(first, later, second_number):
    endings = [first, *(later.format(second_number + n) for n in range(11))]
    assert minutes(*reversed(endings)) == list(range(110, -10, -10))


@pytest.mark.parametrize("label", ["_{}", "_part{}"])
def test_parts_that_each_have_their_own_time_keep_it(label):
    endings = [f"{14 + n}00{label.format(n + 1)}" for n in range(3)]
    assert minutes(*endings) == [0, 60, 120]


@pytest.mark.parametrize(
    "endings",
    [("1400_studio_1", "1400_studio_2"), ("1400_128", "1400_129"), ("1400", "1400 (1)")],
)
def test_other_numbers_make_no_parts(endings):
    assert minutes(*endings) == [0, 0]


def test_channels_are_no_parts():
    assert minutes("1400_1", "1400_2", "1500_1", "1500_2", length_s=3600) == [0, 0, 60, 60]


def test_the_parts_after_a_missing_one_are_reported():
    first, third, fourth = minutes("1400_1", "1400_3", "1400_4")
    assert first == 0 and "part 2 ends" in third and "part 2 ends" in fourth
    assert "part 1 ends" in minutes("14h00m00spart2")[0]
