"""From what follows `--judge` to a Judge. Each kind is imported only when it is named."""

import os

from searchlab.checkpoints.names import DEFAULT_CROSS_ENCODER, full_name
from searchlab.endpoints.address import is_endpoint, parse_endpoint
from searchlab.errors import UsageError
from searchlab.evaluation.judges.contract import Judge


def open_judge(name: str | os.PathLike[str]) -> Judge:
    """`cross`, a cross-encoder's name or folder, or an endpoint. It tries the model."""
    if not isinstance(name, str | os.PathLike) or name == "":
        raise UsageError("A judge is `cross`, a cross-encoder's name or folder, or an endpoint.")
    if is_endpoint(name):
        from searchlab.evaluation.judges.chat_judge import ChatJudge

        return ChatJudge(parse_endpoint(str(name)))
    from searchlab.evaluation.judges.cross_judge import CrossJudge

    if isinstance(name, str):  # A spec would spell it `cross:M`.
        name = DEFAULT_CROSS_ENCODER if name == "cross" else name.removeprefix("cross:")
    return CrossJudge(full_name(name))
