"""Which stored vectors may stand in for those of a precision that is asked for."""

from itertools import combinations_with_replacement

AUTO, INT8, FP32 = "auto", "int8", "fp32"
_COARSEST_FIRST = "bf16", "fp16", "int16", FP32


def salt_of(fingerprint: str, precision: str, is_verified: bool) -> str:
    """What a job mixes into its inputs' hashes, so that it finds no vector that is less precise.

    The first release could store vectors under another precision than computed them. Those are
    unverified, and keep their hashes.
    """
    return f"{fingerprint} {precision}" + " verified" * (is_verified and precision != INT8)


def is_named(asked: str) -> bool:
    """int8 is asked for by --fast, and never mixed with the others."""
    return asked not in (AUTO, INT8)


def serves(stored: str, is_verified: bool, asked: str) -> bool:
    if not is_named(asked):
        return True
    return is_verified and (asked, stored) in combinations_with_replacement(_COARSEST_FIRST, 2)
