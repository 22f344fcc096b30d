"""Text from those of PDFium's functions that fill a buffer."""

import ctypes
from collections.abc import Callable
from typing import Any


def pdfium_string(get: Callable[..., int], *arguments: Any) -> str:
    size = get(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    get(*arguments, buffer, size)
    return bytes(buffer)[:-2].decode("utf-16-le", "replace")
