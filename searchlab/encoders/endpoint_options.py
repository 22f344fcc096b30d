"""The options of `embed`, `encode` and `Model` that mean nothing to a model behind an endpoint."""

from searchlab.encoders.compute_options import AUTO
from searchlab.endpoints.address import is_endpoint
from searchlab.errors import UsageError


def refuse_for_endpoint(
    model: str,
    fast: bool | None = None,
    precision: str = AUTO,
    ray: str | None = None,
    device: str = AUTO,
) -> None:
    given = {
        "`fast=True`": fast,
        "`precision=...`": precision != AUTO,
        "`ray=...`": ray is not None,
        "`device=...`": device != AUTO,
    }
    if is_endpoint(model) and (option := next(filter(given.get, given), None)):
        raise UsageError(f"An endpoint's server decides how its model runs, so leave out {option}.")
