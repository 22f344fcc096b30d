"""A whole BERT in int16 as one kernel, from some texts' embeddings to their last states.

It is for a search's few tokens. Its texts lie end to end, and share each pass over the weights.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Floats, Longs, Matrix, Out
from searchlab.encoders.integer_kernels import int16
from searchlab.encoders.integer_kernels.activations import Norm, normalize
from searchlab.encoders.integer_kernels.attention_head import (
    Head,
    Queries,
    attend_with_head,
    new_head,
    new_queries,
)
from searchlab.encoders.integer_kernels.feed_forward import add_to
from searchlab.encoders.integer_kernels.scratch import PerThread
from searchlab.encoders.integer_kernels.tiles import BAND, GROUP, Linear, Rows, empty, new_rows
from searchlab.kernels import subroutine
from searchlab.kernels.simd import simd_kernel

BATCH_TOKENS = 3 * BAND  # More would gain little, and hold up the first text for longer.


class Block(NamedTuple):
    query_key_value: Linear  # Its outputs are head by head.
    output: Linear
    attention_norm: Norm
    expand: Linear
    contract: Linear
    output_norm: Norm


class Layers(NamedTuple):
    embedding_norm: Norm
    blocks: tuple[Block, ...]
    heads: int


class _Scratch(NamedTuple):
    rows: Rows
    projections: Matrix[Floats]
    update: Matrix[Floats]
    hidden: Matrix[Floats]
    head: Head
    queries: Queries


@PerThread
def _scratch(tokens: int, width: int, hidden: int, heads: int) -> _Scratch:
    return _Scratch(
        new_rows(BATCH_TOKENS, max(width, hidden), 16),
        empty((tokens, 3 * width)),
        empty((tokens, width)),
        empty((BATCH_TOKENS, hidden)),
        new_head(tokens, width // heads),
        new_queries(tokens, width // heads),
    )


def suits_shape(width: int, hidden: int, heads: int) -> bool:
    return width % GROUP == hidden % GROUP == width % (32 * heads) == 0


def last_states(texts: Sequence[Floats], layers: Layers) -> list[Floats]:
    """From each text's embeddings. Both are (tokens, width)."""
    edges, width = [0, *accumulate(map(len, texts))], texts[0].shape[1]
    states = np.concatenate(texts, out=empty((edges[-1], width)))
    tokens = edges[-1] + -edges[-1] % BATCH_TOKENS
    room = _scratch(tokens, width, len(layers.blocks[0].expand.bias), layers.heads)
    _run(states, np.array(edges), layers, room)
    return [states[start:end] for start, end in pairwise(edges)]


@simd_kernel
def _run(states: Out[Matrix[Floats]], edges: Longs, layers: Layers, room: Out[_Scratch]) -> None:
    projections, mixed = room.projections[: len(states)], room.update[: len(states)]
    normalize(states, layers.embedding_norm, states)
    for place in range(len(layers.blocks)):
        block = layers.blocks[place]
        for first in range(0, len(states), BATCH_TOKENS):
            some = slice(first, first + BATCH_TOKENS)
            _apply(states[some], block.query_key_value, False, room.rows, projections[some])
        for text in range(len(edges) - 1):
            own = slice(edges[text], edges[text + 1])
            _attend(projections[own], room.head, room.queries, mixed[own])
        for first in range(0, len(states), BATCH_TOKENS):
            some = slice(first, first + BATCH_TOKENS)
            _finish_block(states[some], mixed[some], block, room)


@subroutine
def _attend(projections: Floats, head: Head, queries: Queries, mixed: Floats) -> None:
    for target in range(0, mixed.shape[1], len(head.key_scales)):
        attend_with_head(projections, 3 * target, len(mixed), head, queries, mixed, target)


@subroutine
def _finish_block(states: Floats, update: Floats, block: Block, room: _Scratch) -> None:
    """At first the update has attention's results."""
    hidden = room.hidden[: len(states)]
    _apply(update, block.output, False, room.rows, update)
    add_to(states, update)
    normalize(states, block.attention_norm, states)
    _apply(states, block.expand, True, room.rows, hidden)
    _apply(hidden, block.contract, False, room.rows, update)
    add_to(states, update)
    normalize(states, block.output_norm, states)


@subroutine
def _apply(inputs: Floats, layer: Linear, with_gelu: bool, rows: Rows, outputs: Floats) -> None:
    int16.quantize(inputs, rows)
    int16.multiply(rows, inputs.shape[1], layer, with_gelu, outputs)
