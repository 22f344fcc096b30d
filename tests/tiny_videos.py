"""Small videos, as cameras and editors write them."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from tiny_pictures import drawn

SIZE = 64, 48
RATE = 8
_MILLISECOND = Fraction(1, 1000)


def scenes(*seeds, seconds=3):
    """(time, picture) for each frame of still shots, one after the other."""
    for shot, seed in enumerate(seeds):
        picture = drawn(seed, SIZE)
        for frame in range(seconds * RATE):
            yield shot * seconds + frame / RATE, picture


def save_video(name, frames, cues=(), *, start=0, stretch=None, turn=None, sound=False, **options):
    """`cues` are (second, text), for a stream of subtitles. `turn` is (degrees, mirrored)."""
    path, frames = Path(name), list(frames)
    path.parent.mkdir(parents=True, exist_ok=True)
    is_webm = path.suffix == ".webm"
    with av.open(str(path), "w", options=options) as container:
        if frames:
            speed = {"deadline": "realtime"} if is_webm else {"preset": "veryfast", "g": "20"}
            stream = container.add_stream("libvpx-vp9" if is_webm else "libx264", RATE, speed)
            stream.width, stream.height = frames[0][1].size
            stream.codec_context.time_base, stream.thread_count = _MILLISECOND, 1
            if stretch:
                stream.codec_context.sample_aspect_ratio = stretch
            if turn:
                stream.set_display_rotation(turn[0], hflip=turn[1])
        packets = [*_subtitles(container, cues, start), *(_silence(container) if sound else ())]
        for seconds, picture in frames:
            frame = av.VideoFrame.from_image(picture)
            frame.pts, frame.time_base = round(1000 * (start + seconds)), _MILLISECOND
            container.mux(stream.encode(frame))
        container.mux([*(stream.encode(None) if frames else ()), *packets])
    return path


def _subtitles(container, cues, start):
    if not cues:
        return
    is_mp4 = "mp4" in container.format.name
    stream = container.add_mux_stream("mov_text" if is_mp4 else "subrip")
    stream.time_base = _MILLISECOND
    for seconds, text in cues:
        data = text.encode()
        packet = av.Packet(len(data).to_bytes(2) + data if is_mp4 else data)
        packet.stream, packet.time_base, packet.duration = stream, _MILLISECOND, 900
        packet.pts = packet.dts = round(1000 * (start + seconds))
        yield packet


def _silence(container):
    stream = container.add_stream("aac", 8000, layout="mono")
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts = 8000, 0
    return [*stream.encode(frame), *stream.encode(None)]


def srt(*cues):
    def clock(seconds):
        return f"00:{int(seconds) // 60:02}:{seconds % 60:06.3f}".replace(".", ",")

    return "".join(
        f"{number}\n{clock(seconds)} --> {clock(seconds + 1)}\n{text}\n\n"
        for number, (seconds, text) in enumerate(cues, 1)
    )
