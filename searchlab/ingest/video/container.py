"""An MP4, MOV, WebM or MKV file as FFmpeg decodes it: upright frames, and text cues, in time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn

import numpy as np

from searchlab.cancellation import stop_if_cancelled
from searchlab.errors import UnreadableError, import_extra
from searchlab.ingest.formats import FORMATS
from searchlab.ingest.video.subtitles import Cue
from searchlab.threads import usable_cores

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 40_000_000  # of a frame; 8K has 33 million
_MAX_THREADS = 4  # Each holds frames of its own.
_MAX_STRETCH = 4  # of a pixel, past which its stated shape is not believed
_SEEK_PAST = 10  # seconds; to a nearer frame it is quicker to decode on
_ROUNDING = 0.001  # Times are stored in whole milliseconds.
_DISORDER = 1  # second by which time may run backwards in a sound file
_MAGIC_BYTES = 16
# Of an MP4 with a rare brand, or a MOV with none.
_FIRST_BOXES = b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip"
_TEXT_CODECS = {"ass", "mov_text", "srt", "ssa", "subrip", "text", "webvtt"}


def demuxer_of(file: BinaryIO, name: object) -> str:
    """FFmpeg is never left to guess, since it would follow a playlist to other files and hosts."""
    file.seek(0)
    head = file.read(_MAGIC_BYTES)
    file.seek(0)
    if magic := FORMATS["video"].match_magic(head):
        return str(magic.lastgroup)
    if head[4:8] in _FIRST_BOXES:
        return "mov"
    cause = "it is no MP4, MOV, WebM or MKV video; convert it to one" if head else "it is empty"
    raise UnreadableError(name, cause)


@contextmanager
def open_video(file: BinaryIO, name: object) -> Iterator["Video"]:
    demuxer, av = demuxer_of(file, name), import_extra("av", "videos", name)
    import_extra("PIL.Image", "videos", name)

    def refuse(address: str, *_: object) -> NoReturn:
        raise UnreadableError(name, f"it refers to {address!r:.100}, which is not opened")

    limits = {"protocol_whitelist": "none", "enable_drefs": "0", "max_pixels": str(MAX_PIXELS)}
    try:
        with av.open(
            file, "r", demuxer, options=limits, io_open=refuse, metadata_errors="replace"
        ) as container:
            yield Video(av, container, name)
    except (av.FFmpegError, OSError) as error:
        cause = f"the video is cut short or damaged ({error.strerror})"
        raise UnreadableError(name, cause) from None


class Video:
    """Times are seconds from the start of the file, whatever its first timestamp is."""

    def __init__(self, av: Any, container: Any, name: object) -> None:
        self._av, self._container, self._name = av, container, name
        self._stream = self._main_stream()
        self._stream.thread_type = "AUTO"
        self._stream.thread_count = min(usable_cores(), _MAX_THREADS)
        self._stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        self._scaler = av.video.reformatter.VideoReformatter()
        self.start: float = max(container.start_time or 0, 0) / av.time_base
        self.stated_duration: float = (container.duration or 0) / av.time_base
        self.duration = 0.0  # as far as any stream has been read
        self.is_damaged = False
        self.tracks: dict[int, list[Cue]] = {}  # of subtitles, as far as they have been read
        self.has_other_subtitles = any(not _is_text(one) for one in container.streams.subtitles)

    def _main_stream(self) -> Any:
        cover = self._av.stream.Disposition.attached_pic
        streams = [one for one in self._container.streams.video if not one.disposition & cover]
        if not streams:
            has_sound = bool(self._container.streams.audio)
            raise UnreadableError(
                self._name, "it has " + "only sound, and " * has_sound + "no video"
            )
        best = self._container.streams.best("video")
        stream = best if best in streams else streams[0]
        if stream.codec_context is None:
            raise UnreadableError(self._name, "its codec is not known; convert it to H.264 or VP9")
        if stream.width * stream.height > MAX_PIXELS:
            raise UnreadableError(self._name, f"a frame can have at most {MAX_PIXELS:,} pixels")
        return stream

    def frames(self, with_subtitles: bool = False) -> Iterator[tuple[float, Any]]:
        """Each with its time, which only grows. What cannot be decoded is passed over."""
        latest = -math.inf
        for packet in self._packets(with_subtitles):
            stop_if_cancelled()
            try:
                frames = self._stream.decode(packet)
            except self._av.FFmpegError:
                self.is_damaged = True
                continue
            for frame in frames:
                seconds = latest if frame.pts is None else self._time(frame.pts)
                self.is_damaged |= frame.is_corrupt or seconds < latest - _DISORDER
                if seconds > latest:
                    latest = seconds
                    yield max(seconds, 0), frame

    def _time(self, timestamp: int) -> float:
        return float(timestamp * self._stream.time_base) - self.start

    def _packets(self, with_subtitles: bool) -> Iterator[Any]:
        """The video stream's, and then None, which makes its decoder give up the last frames."""
        try:
            for packet in self._container.demux():
                if not packet.size:
                    continue
                if packet.pts is not None:
                    seconds = float(packet.pts * packet.time_base) - self.start
                    end = seconds + float((packet.duration or 0) * packet.time_base)
                    self.duration = max(self.duration, end)
                    if with_subtitles and _is_text(packet.stream):
                        self._add_cue(packet, max(seconds, 0))
                if packet.stream.index == self._stream.index:
                    yield packet
        except (self._av.FFmpegError, IndexError):  # The latter is of a stream that begins late.
            self.is_damaged = True
        yield None

    def _add_cue(self, packet: Any, seconds: float) -> None:
        try:
            lines = [part.dialogue.decode(errors="replace") for part in packet.decode()]
        except self._av.FFmpegError:
            self.is_damaged = True
        else:
            self.tracks.setdefault(packet.stream.index, []).append(Cue(seconds, "\n".join(lines)))

    def frames_at(self, times: Sequence[float]) -> Iterator[Any]:
        """The frame that is on the screen at each of these ascending times."""
        frames: Iterator[tuple[float, Any]] = iter(())
        shown, following, reached = None, None, -math.inf
        for seconds in times:
            if seconds > reached + _SEEK_PAST:
                frames, following = self._seek(seconds)
                shown = following
            while following and following[0] <= seconds + _ROUNDING:
                shown, following = following, next(frames, None)
            if shown is None:
                raise UnreadableError(self._name, "the video is cut short or damaged")
            reached = seconds
            yield shown[1]

    def _seek(self, seconds: float) -> tuple[Iterator[tuple[float, Any]], tuple[float, Any] | None]:
        """The frames from a key frame on, and the first of them. A seek may land too late."""
        for target in seconds, max(seconds - _SEEK_PAST, 0), 0:
            with suppress(self._av.FFmpegError, OverflowError):
                timestamp = int((target + self.start) / self._stream.time_base)
                self._container.seek(timestamp, stream=self._stream)
            first = next(frames := self.frames(), None)
            if first and first[0] <= seconds + _ROUNDING:
                break
        return frames, first

    def size_of(self, frame: Any) -> tuple[int, int]:
        """As it is shown: upright, and in square pixels."""
        width, height = self._stretched(frame)
        return (height, width) if _display_matrix(frame)[0, 0] == 0 else (width, height)

    def _stretched(self, frame: Any) -> tuple[int, int]:
        stretch = self._stream.sample_aspect_ratio or 1
        is_likely = 1 / _MAX_STRETCH <= stretch <= _MAX_STRETCH
        return max(round(frame.width * (stretch if is_likely else 1)), 1), frame.height

    def image(self, frame: Any, side: int) -> "Image":
        """Upright RGB pixels. A large frame is reduced, but to no less than `side`."""
        from PIL.Image import fromarray

        width, height = self._stretched(frame)
        scale = min(side / min(width, height), 1)
        return fromarray(self.pixels(frame, round(width * scale), round(height * scale)))

    def pixels(self, frame: Any, width: int, height: int) -> "np.ndarray[Any, Any]":
        """Resized to this, and then turned upright."""
        resized = self._scaler.reformat(
            frame, width, height, "rgb24", interpolation="AREA", threads=1
        )
        pixels = resized.to_ndarray()
        (xx, xy), (yx, yy) = _display_matrix(frame)
        if not xx:
            pixels, xx, yy = pixels.swapaxes(0, 1), yx, xy
        return np.ascontiguousarray(pixels[:: yy or 1, :: xx or 1])


def _display_matrix(frame: Any) -> "np.ndarray[Any, Any]":
    """The quarter turn or mirroring by which a player shows it, as 2 by 2 signs."""
    if (stated := frame.side_data.get("DISPLAYMATRIX")) is None:
        return np.eye(2, dtype=int)
    matrix = np.frombuffer(bytes(stated), np.int32).reshape(3, 3)[:2, :2].astype(int)
    is_sideways = abs(matrix[0, 1]) > abs(matrix[0, 0])
    signs: np.ndarray[Any, Any] = np.sign(matrix) * (np.eye(2, dtype=int) != is_sideways)
    return signs if signs.any() else np.eye(2, dtype=int)


def _is_text(stream: Any) -> bool:
    codec = stream.type == "subtitle" and stream.codec_context
    return bool(codec) and codec.name in _TEXT_CODECS
