"""Ask an endpoint for vectors, and tell by them which model it runs.

A name says little: a server may load other weights under it, and llama.cpp ignores it. So every
request also holds one fixed text, the *probe*. A model's fingerprint is a short random projection
of the probe's vector, and is compared with a tolerance, since rounding varies by batch and machine.
"""

import hashlib
import re
from collections.abc import Sequence

import msgspec
import numpy as np

from searchlab.arrays import Doubles, Floats
from searchlab.endpoints.address import Endpoint
from searchlab.endpoints.client import Client
from searchlab.endpoints.faults import EndpointError, may_be_too_much
from searchlab.errors import ModelChangedError

# Stored fingerprints depend on all three.
PROBE = "Rivers carry 7 tons of silt, même en été."
_PROJECTIONS = 64
_STEPS = 32  # of a projection's byte, to its standard deviation

# The distance between two unit vectors, here a cosine of .995. Quantized models round coarsely.
TOLERANCE = 0.1
_FINGERPRINT = re.compile(rf"([\da-f]{{16}}-\d+)-([\da-f]{{{2 * _PROJECTIONS}}})")


class _Embedding(msgspec.Struct):
    embedding: list[float]
    index: int | None = None


def take_fingerprint(client: Client) -> str:
    return _fingerprint(client.endpoint, _request(client, [PROBE])[0])


def embed_texts(client: Client, texts: Sequence[str], fingerprint: str, singly: bool) -> Floats:
    """A unit row for each, if the model that made them has this fingerprint."""
    requests = [[text] for text in (*texts, PROBE)] if singly else [[*texts, PROBE]]
    replies = [_request(client, some) for some in requests]
    if not is_same_model(_fingerprint(client.endpoint, replies[-1][-1]), fingerprint):
        raise ModelChangedError(
            f"The model behind {client.endpoint} has changed while it was in use; restore it, or "
            "embed again with `replace=True`."
        )
    return np.vstack(replies)[:-1]


def accepts_batch(client: Client, size: int) -> bool:
    """Whether a request may have so many short texts. Servers word that limit in many ways."""
    try:
        _request(client, [PROBE] * size)
    except EndpointError as error:
        if not may_be_too_much(error):
            raise
        return False
    return True


def dimensions_of(fingerprint: str) -> int:
    return int(fingerprint.split("-")[1])


def is_same_model(one: str, other: str) -> bool:
    first, second = _FINGERPRINT.fullmatch(one), _FINGERPRINT.fullmatch(other)
    if not (first and second and first[1] == second[1]):
        return False
    ours, theirs = (np.frombuffer(bytes.fromhex(found[2]), np.int8) for found in (first, second))
    # The root mean square of random projections of a vector is about its length.
    return bool(np.sqrt(np.mean((ours / _STEPS - theirs / _STEPS) ** 2)) <= TOLERANCE)


def _fingerprint(endpoint: Endpoint, probe: Floats) -> str:
    """The address is part of it, so two of them never share vectors, however near their models."""
    signs = _random_signs(_PROJECTIONS * len(probe)).reshape(_PROJECTIONS, -1)
    projected = np.rint(_STEPS * signs @ probe).clip(-127, 127).astype(np.int8)
    address = hashlib.sha256(str(endpoint).encode()).hexdigest()[:16]
    return f"{address}-{len(probe)}-{projected.tobytes().hex()}"


def _random_signs(count: int) -> Doubles:
    """The same on any machine."""
    noise = hashlib.shake_128(b"searchlab").digest(count)
    return np.where(np.frombuffer(noise, np.uint8) > 127, 1.0, -1.0)


def _request(client: Client, texts: list[str]) -> Floats:
    def fault(what: str) -> EndpointError:
        return EndpointError(f"The endpoint {client.endpoint} gave {what}; check its model.")

    request = {"model": client.endpoint.model, "input": texts, "encoding_format": "float"}
    reply = client.post("embeddings", request)
    try:
        found = msgspec.convert(reply.get("data"), list[_Embedding])
    except msgspec.ValidationError:
        raise fault("a reply that is not a vector of numbers for each text") from None
    places = [place if one.index is None else one.index for place, one in enumerate(found)]
    if sorted(places) != list(range(len(texts))):
        raise fault("more or fewer than one vector for each text")
    if len({len(one.embedding) for one in found}) > 1:
        raise fault("vectors of different lengths")
    vectors = np.array([one.embedding for one in found])[np.argsort(places)]
    for row in np.flatnonzero(~vectors.any(axis=1)):
        # A model of words has nothing to say of "---", so that gets a direction far from all.
        if not any(map(str.isalnum, texts[row])):
            vectors[row] = _random_signs(vectors.shape[1])
    with np.errstate(over="ignore"):
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if not (np.isfinite(lengths).all() and lengths.all()):
        raise fault("a vector that is zero or not finite")
    unit: Floats = (vectors / lengths).astype(np.float32)
    return unit
