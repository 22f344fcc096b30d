"""How often a frame or a caption finds its video, in videos made from the photos of coco_tiny.

python benchmarks/videos.py ../shared/data/tasks/coco_tiny
Each photo is one shot, in which the camera pans and zooms. The settings were chosen on COCO's
train2017 photos, which --dev takes. The others are the test.
"""

import io
import json
import math
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import av
import click
import numpy as np
from PIL import Image

import searchlab

_SIZE, _RATE = (480, 360), 12
_SHOTS = 4  # of a video
_DISSOLVE = 0.5  # seconds, into every third shot
_CODECS = {
    "mp4": ("libx264", {"crf": "30", "preset": "veryfast"}),
    "webm": ("libvpx-vp9", {"crf": "42", "b": "0", "deadline": "realtime", "cpu-used": "8"}),
    "mov": ("mpeg4", {"b": "400k"}),
    "mkv": ("libx264", {"crf": "30", "preset": "veryfast"}),
}


class Shot(NamedTuple):
    photo: str
    captions: list[str]
    video: str
    start: float
    end: float


@click.command()
@click.argument("coco", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--dev", is_flag=True)
@click.option("--hour", is_flag=True, help="Only measure the reading of an hour-long video.")
@click.option("--model", default="minilm")
def main(coco: Path, dev: bool, hour: bool, model: str) -> None:
    rows = map(json.loads, (coco / "images.jsonl").read_text(encoding="utf-8").splitlines())
    photos = [row for row in rows if (row["coco_split"] == "train2017") == dev]
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if hour:
            [*_, last] = make_videos(coco, photos[:_SHOTS], folder / "videos", random)
            measure_hour(folder, last)
            return
        shots = make_videos(coco, photos, folder / "videos", random)
        videos = searchlab.Index(folder / "of-videos")
        start = time.process_time()
        videos.update(folder / "videos", videos=True)
        read = time.process_time() - start
        report = videos.embed(model)
        length = sum(shot.end - shot.start for shot in shots)
        print(
            f"{report.videos} videos, {len(shots)} shots, {length:.0f} seconds, "
            f"{report.passages} frames; read in {read:.1f} core seconds"
        )
        score_frames(videos, shots, folder, random)
        pictures = searchlab.Index(folder / "of-photos")
        pictures.update(coco / "images", images=True, include=[Path(s.photo).name for s in shots])
        pictures.embed(model)
        score_captions(videos, pictures, shots)


def make_videos(
    coco: Path, photos: list[dict], folder: Path, random: np.random.Generator
) -> list[Shot]:
    folder.mkdir()
    shots = []
    for number, first in enumerate(range(0, len(photos), _SHOTS)):
        suffix = list(_CODECS)[number % len(_CODECS)]
        path, count, last = folder / f"{number:03}.{suffix}", 0, None
        with av.open(str(path), "w") as container:
            codec, options = _CODECS[suffix]
            stream = container.add_stream(codec, _RATE, options)
            (stream.width, stream.height), stream.thread_count = _SIZE, 1
            for row in photos[first : first + _SHOTS]:
                start, fading = count, last if len(shots) % 3 == 0 else None
                for last in _filmed(Image.open(coco / row["file"]).convert("RGB"), random):
                    share = (count - start) / (_DISSOLVE * _RATE)
                    shown = Image.blend(fading, last, share) if fading and share < 1 else last
                    container.mux(stream.encode(av.VideoFrame.from_image(shown)))
                    count += 1
                times = start / _RATE, count / _RATE
                shots.append(Shot(row["file"], row["captions"], f"videos/{path.name}", *times))
            container.mux(stream.encode(None))
    return shots


def _filmed(photo: Image.Image, random: np.random.Generator) -> Iterator[Image.Image]:
    """2 to 8 seconds, from one view of 70% to 100% of the widest that fits, to another."""
    widest = np.array(_SIZE) * min(np.array(photo.size) / _SIZE)
    sizes = widest * random.uniform(0.7, 1, (2, 1))
    corners = (photo.size - sizes) * random.uniform(size=(2, 2))
    for box in np.linspace(
        *np.hstack([corners, corners + sizes]), round(random.uniform(2, 8) * _RATE)
    ):
        yield photo.resize(_SIZE, Image.Resampling.BILINEAR, tuple(box))


def measure_hour(folder: Path, last: Shot) -> None:
    """One video's packets are repeated, so the hour needs no encoding."""
    with av.open(str(folder / last.video)) as short, av.open(str(folder / "hour.mp4"), "w") as long:
        stream = long.add_stream_from_template(short.streams.video[0])
        for repeat in range(math.ceil(3600 / last.end)):
            short.seek(0)
            for packet in filter(lambda packet: packet.size, short.demux()):
                shift = round(repeat * last.end / packet.time_base)
                packet.pts, packet.dts, packet.stream = (
                    packet.pts + shift,
                    packet.dts + shift,
                    stream,
                )
                long.mux(packet)
    index, start = searchlab.Index(folder / "index"), time.process_time()
    index.update(folder / "hour.mp4", videos=True)
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    times = _indexed_seconds(index, "hour.mp4")
    print(f"{seconds:.0f} core seconds, {peak / 1e3:.0f} MB; {len(times)} frames, to {times[-1]} s")


def score_frames(
    index: searchlab.Index, shots: list[Shot], folder: Path, random: np.random.Generator
) -> None:
    """Two of each shot, as JPEGs, from any time at least 0.3 s from the indexed frames."""
    results = []
    for shot in shots:
        indexed = np.array(_indexed_seconds(index, shot.video))
        times = np.arange(math.ceil(shot.start * _RATE), round(shot.end * _RATE)) / _RATE
        times = times[np.abs(times[:, None] - indexed).min(axis=1) >= 0.3]
        for seconds in random.choice(times, 2, replace=False):
            [hit] = index.search(image=_screenshot(folder / shot.video, seconds), k=1)
            results.append((hit.id == shot.video, abs(hit.seconds - seconds)))
    is_first, errors = np.array(results).T
    is_near = (is_first > 0) & (errors <= 2)
    print(
        f"{len(results)} frames: video first {is_first.mean():.3f}, and within two seconds "
        f"{is_near.mean():.3f} ({is_near.sum()}); median error {np.median(errors):.2f} s"
    )


def _indexed_seconds(index: searchlab.Index, key: str) -> list[float]:
    def read(snapshot) -> list[float]:
        [stored] = snapshot.documents_at([snapshot.ordinal_of(key)])
        return [part.seconds for part in snapshot.parts(stored)]

    return index._read(read)


def _screenshot(path: Path, seconds: float) -> bytes:
    """By plain decoding, and not by searchlab's code."""
    with av.open(str(path)) as container:
        frame = next(frame for frame in container.decode(video=0) if frame.time > seconds - 0.01)
    frame.to_image().save(jpeg := io.BytesIO(), "JPEG", quality=80)
    return jpeg.getvalue()


def score_captions(videos: searchlab.Index, pictures: searchlab.Index, shots: list[Shot]) -> None:
    """A video holds several photos, so the photos are also ranked in the same groups."""
    video_of = {shot.photo: shot.video for shot in shots}
    rows = []
    for shot in shots:
        for caption in shot.captions:
            hits = videos.search(caption, 3)
            photos = [hit.id for hit in pictures.search(caption, len(shots))]
            groups = list(dict.fromkeys(video_of[photo] for photo in photos))
            is_first = hits[0].id == shot.video
            by_video = is_first and shot.start <= hits[0].seconds < shot.end, is_first
            by_photo = photos[0] == shot.photo, groups[0] == shot.video
            in_three = shot.video in [hit.id for hit in hits], shot.video in groups[:3]
            rows.append([(*by_video, in_three[0]), (*by_photo, in_three[1])])
    print(f"{len(rows)} captions", "the shot first", "its video first", "in the top 3", sep="\t")
    for name, shares in zip(("videos", "photos"), np.mean(rows, axis=0), strict=True):
        print(name, *(f"{share:.3f}" for share in shares), sep="\t")


if __name__ == "__main__":
    main()
