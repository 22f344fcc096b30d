"""Plot a translator's alignment."""

import io
import logging
import warnings
from pathlib import Path
from typing import Any

from searchlab.errors import SearchlabError, install_hint
from searchlab.messages import printable
from searchlab.tasks.translator import Alignment

log = logging.getLogger(__name__)

_CELL_INCHES = 0.3
# The first is matplotlib's own. It has no Chinese, which the others have.
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei", "PingFang SC")


def draw_alignment(alignment: Alignment, path: Path) -> None:
    try:
        from matplotlib import font_manager
        from matplotlib.figure import Figure
    except ModuleNotFoundError:
        raise SearchlabError(f"Drawing needs {install_hint('plot')}.") from None
    rows, columns = alignment.weights.shape
    cell = min(_CELL_INCHES, 30 / max(rows, columns))
    figure = Figure((cell * columns + 1, cell * rows + 1))
    axes = figure.subplots()
    axes.imshow(alignment.weights, cmap="Blues", vmin=0, vmax=1)
    source, target = ([printable(word).strip() for word in side] for side in alignment[:2])
    fonts = [font for font in _FONTS if font in font_manager.get_font_names()]
    style: dict[str, Any] = {"fontfamily": fonts, "parse_math": False, "fontsize": 33 * cell}
    axes.xaxis.tick_top()
    axes.set_xticks(range(columns), source, rotation=60, ha="left", rotation_mode="anchor", **style)
    axes.set_yticks(range(rows), target, **style)
    image = io.BytesIO()
    with warnings.catch_warnings(record=True) as complaints:
        warnings.simplefilter("always")
        figure.savefig(image, format="png", dpi=120, bbox_inches="tight")
    if any("Glyph" in str(warning.message) for warning in complaints):
        log.warning("No font here has all of the characters; for Chinese, install Noto Sans CJK.")
    try:
        path.write_bytes(image.getvalue())
    except OSError as error:
        raise SearchlabError(f"Cannot write {path}: {error.strerror}.") from None
