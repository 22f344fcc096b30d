"""Cues from SubRip and WebVTT files, and the text that a video's cues make."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from searchlab.ingest.fields import whole_characters
from searchlab.ingest.sections import PAGE_BREAK, Heading

_TIMING = re.compile(
    r"^[ \t\ufeff]*(?:(\d{1,4}):)?(\d{1,2}):(\d{1,2})(?:[,.:](\d{1,9}))?[ \t]*--?>[ \t]*\d.*\n?",
    re.MULTILINE,
)
# What follows a cue's text: WebVTT's other blocks, and the next cue's number or name.
_OTHER_BLOCK = re.compile(r"\n\n(?:NOTE|STYLE|REGION|\ufeff?WEBVTT)\b")
_NEXT_NAME = re.compile(r"(?:\n\n(?:.+|\d+\n)|(?:\A|\n)[ \t\ufeff]*\d+[ \t]*)\n\Z")
_LINE_BREAK = re.compile(r"(?i)<br\s*/?>|\\N")
_MARKUP = re.compile(
    r"(?i)</?(?:[bciusv]|font|lang|ruby|rt|span)(?:[\s.][^<>]{0,200})?>|<[\d:.]+>|\{\\[^{}]*\}"
)
_PAUSE, _SECTION = 10, 45  # seconds between two cues, and from a section's first


class Cue(NamedTuple):
    seconds: float
    text: str


class Transcript(NamedTuple):
    text: str  # a line for each cue
    starts: list[int]  # of the lines
    seconds: list[float]  # at which each is shown
    breaks: list[Heading]


def parse_cues(source: str) -> Iterator[Cue]:
    """Both formats have a line of times and then text, which is all that this relies on."""
    fields = _TIMING.split(source)[1:]
    for at in range(0, len(fields), 5):
        hours, minutes, seconds, fraction, text = fields[at : at + 5]
        if at + 5 < len(fields):
            text = _NEXT_NAME.sub("", text)
        start = 3600 * int(hours or 0) + 60 * int(minutes) + float(f"{seconds}.{fraction or 0}")
        yield Cue(start, _OTHER_BLOCK.split(f"\n{text}", 1)[0])


def transcript_of(tracks: Iterable[Iterable[Cue]]) -> Transcript:
    """Track after track, so that no passage mixes languages. What two of them share comes once."""
    lines: list[str] = []
    starts, times, breaks = list[int](), list[float](), list[Heading]()
    seen, size, opened = set[tuple[int, str]](), 0, 0.0
    for track in tracks:
        cues = [cue for cue in _plain(track) if (int(cue.seconds), cue.text) not in seen]
        seen.update((int(seconds) + near, text) for seconds, text in cues for near in (-1, 0, 1))
        for place, (seconds, text) in enumerate(cues):
            if not place or seconds - times[-1] > _PAUSE or seconds - opened > _SECTION:
                breaks.append(Heading(size, PAGE_BREAK))
                opened = seconds
            lines.append(text)
            starts.append(size)
            times.append(round(seconds, 3))
            size += len(text) + 1
    return Transcript("\n".join(lines), starts, times, breaks[1:])


def _plain(track: Iterable[Cue]) -> Iterator[Cue]:
    """In order, each on one line. Live captions roll up, so a cue repeats the last one's end."""
    last = Cue(0, "")
    for seconds, text in sorted(track, key=lambda cue: cue.seconds):
        text = whole_characters(html.unescape(_MARKUP.sub("", _LINE_BREAK.sub("\n", text))))
        lines = [" ".join(words) for line in text.split("\n") if (words := line.split())]
        if lines:
            is_rolled = lines[0] == last.text and seconds - last.seconds <= _PAUSE
            last = Cue(seconds, lines[-1])
            if new := lines[is_rolled:]:
                yield Cue(seconds, " ".join(new))
