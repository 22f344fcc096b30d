"""How a long job tells its caller where it is."""

from collections.abc import Callable

# Called with what is being done, how much of it is done, and the total if that is known.
Progress = Callable[[str, float, int | None], None]


def silent(activity: str, done: float, total: int | None) -> None:
    """The default: tell no one."""
