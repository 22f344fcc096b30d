"""Dates and pauses in HTTP's headers."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.message import Message
from email.utils import mktime_tz, parsedate_tz


def http_time(text: str) -> int | None:
    with suppress(ValueError, OverflowError):
        if fields := parsedate_tz(text):
            return mktime_tz(fields)
    return None


def retry_after(headers: Message | Mapping[str, str]) -> float:
    """In seconds. A date is taken by the server's clock, which may differ from ours."""
    value = headers.get("Retry-After", "").strip()
    if value.isascii() and value.replace(".", "", 1).isdigit():
        return float(value)
    now = http_time(headers.get("Date", "")) or time.time()
    return (http_time(value) or now) - now
