"""Where a model runs and in which precision, and which stored vectors are precise enough."""

from itertools import combinations
from typing import NamedTuple

from searchlab.errors import UsageError

AUTO, INT8, INT16, FP32 = "auto", "int8", "int16", "fp32"
_COARSEST_FIRST = "bf16", "fp16", INT16, FP32


class ComputeOptions(NamedTuple):
    device: str = AUTO
    precision: str = AUTO
    threads: int | None = None
    ray: str | None = None  # a cluster's address
    least_precision: str | None = None  # for `auto`: that of the vectors which the new ones join

    def with_fast(self, is_fast: bool) -> "ComputeOptions":
        if self.precision == INT8:
            raise UsageError("For int8, ask for `fast=True`.")
        if not is_fast:
            return self
        if self.precision != AUTO or self.device not in (AUTO, "cpu"):
            raise UsageError(
                "`fast=True` is int8 on the CPU, so it takes no `precision=...` or other "
                "`device=...`."
            )
        return self._replace(device="cpu", precision=INT8)

    def at_least(self, precision: str) -> "ComputeOptions":
        """The new vectors will lie among some of this precision. The first one named holds."""
        return self._replace(least_precision=self.least_precision or precision)

    def on_device(self, device: str) -> "ComputeOptions":
        """Where `auto` would not pick the least precision, it takes fp32, which runs anywhere."""
        precision = self.precision
        if precision == AUTO and self.least_precision:
            from searchlab.encoders.hardware import choose_device, choose_precision

            if choose_precision(AUTO, choose_device(device)) != self.least_precision:
                precision = FP32
        return ComputeOptions(device, precision, self.threads)


CPU_FP32 = ComputeOptions("cpu", FP32)


def hash_prefix(fingerprint: str, precision: str, is_verified: bool) -> str:
    """What a job puts before each input that it hashes, so that it finds no less precise vector.

    The first release could record another precision than the one that computed the vectors. Those
    vectors are unverified, and keep their hashes.
    """
    return f"{fingerprint} {precision}" + " verified" * (is_verified and precision != INT8)


def is_explicit(precision: str) -> bool:
    """Whether the user named it. int8 comes from `fast`, and is never mixed with the others."""
    return precision not in (AUTO, INT8)


def is_precise_enough(stored: str, is_verified: bool, wanted: str) -> bool:
    if not is_explicit(wanted):
        return True
    return is_verified and (
        stored == wanted or (wanted, stored) in combinations(_COARSEST_FIRST, 2)
    )
