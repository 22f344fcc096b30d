"""A video as a document: its subtitles are the text, and its layout names the frames to embed."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from searchlab.arrays import Array
from searchlab.errors import UnreadableError
from searchlab.ingest.extract.extracted import Extracted, Layout
from searchlab.ingest.file_state import sha256_of
from searchlab.ingest.input_file import InputFile, open_input
from searchlab.ingest.video.container import open_video
from searchlab.ingest.video.shots import SAMPLE_SIDE, choose_frames, take_samples
from searchlab.ingest.video.signatures import signature_of
from searchlab.ingest.video.subtitles import Cue, parse_cues, transcript_of
from searchlab.messages import clock_time

log = logging.getLogger(__name__)

_MISSING = 1  # second of its stated length, past which a video counts as cut short


def read_video(file: InputFile) -> Extracted:
    """The digest is in its metadata, so a video that changes is a document that changes."""
    if file.is_pipe:
        raise UnreadableError(file.name, "an index keeps no copy of a video, so give it a file")
    try:
        return _read(file)
    except UnreadableError as error:
        if not file.sidecars:
            raise
        cause = f"{error.args[1]}, so {file.sidecars[0].name} is not read either"
        raise UnreadableError(file.name, cause) from None


def _read(file: InputFile) -> Extracted:
    with open_video(file.raw, file.name) as video:
        from PIL.Image import fromarray

        facts: dict[str, object] = {}

        def shrink(frame: Any) -> Array:
            if not facts:
                facts["width"], facts["height"] = video.size_of(frame)
            return video.pixels(frame, SAMPLE_SIDE, SAMPLE_SIDE)

        samples = take_samples(video.frames(with_subtitles=True), shrink)
        if not facts:
            raise UnreadableError(file.name, "no frame of it can be decoded")
    duration = max(video.duration, samples.times[-1].item())
    frames = [
        (round(samples.times[at].item(), 3), signature_of(fromarray(samples.pixels[at])))
        for at in choose_frames(samples, duration)
    ]
    # Containers differ in whether their length counts from the first timestamp or from zero.
    if duration + video.start + _MISSING < video.stated_duration:
        lengths = map(clock_time, (duration, video.stated_duration))
        log.warning("%s is cut short, and is read as far as %s of %s.", file.name, *lengths)
    elif video.is_damaged:
        log.warning("%s is damaged; what can be decoded of it is read.", file.name)
    text, starts, seconds, breaks = transcript_of([*_sidecar_tracks(file), *video.tracks.values()])
    if video.has_other_subtitles and not text:
        log.warning("%s: its subtitles are not text; put an .srt file beside it.", file.name)
    file.raw.seek(0)
    sha256 = sha256_of(file.raw)
    facts |= {"duration": round(duration, 3), "frames": len(frames), "sha256": sha256}
    if video.start:
        facts["start_time"] = round(video.start, 3)
    layout = Layout("", starts, seconds=seconds, frames=frames)
    return Extracted("", text, layout, facts, breaks)


def _sidecar_tracks(video: InputFile) -> Iterator[list[Cue]]:
    """One that cannot be read is named, and does not keep the video out."""
    for path in video.sidecars:
        try:
            with open_input(Path(video.name).with_name(path.name), video.given_encoding) as file:
                source = file.read()
                if not (cues := list(parse_cues(source))) and source.strip() not in ("", "WEBVTT"):
                    raise UnreadableError(file.name, "it has no times as SubRip or WebVTT has")
                yield cues
        except UnreadableError as error:
            log.warning("Skipped %s: %s.", *error.args)
