"""A BERT's layers, from some texts' embeddings to their last states."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from searchlab.arrays import Floats, Longs, Matrix, Out
from searchlab.encoders.float_kernels.activations import gelu, softmax
from searchlab.encoders.float_kernels.products import ROWS, Linear, Product, apply_linear, multiply
from searchlab.encoders.integer_kernels.activations import Norm, normalize
from searchlab.encoders.integer_kernels.tiles import empty
from searchlab.kernels import subroutine
from searchlab.kernels.simd import LANES, simd_kernel

BAND = 36 * ROWS  # rows that stay in the cache while the weights go by
_KEYS = 2 * LANES  # A row of scores has a multiple of so many.
_HIDDEN = -1e30


class Block(NamedTuple):
    query_key_value: Linear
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
    projections: Matrix[Floats]  # each row's queries, keys and values
    mixed: Matrix[Floats]  # and the result of its attention
    keys: Matrix[Floats]  # of one text, with a column for each token
    scores: Matrix[Floats]  # This and the rest are for one band.
    hidden: Matrix[Floats]
    update: Matrix[Floats]


def suits_shape(width: int, hidden: int, heads: int) -> bool:
    """The answer is the same for both sizes of register."""
    return width % 64 == hidden % 64 == width % (32 * heads) == 0


def last_states(texts: Sequence[Floats], layers: Layers) -> list[Floats]:
    """From each text's embeddings. Both are (tokens, width)."""
    lengths, width = [len(text) for text in texts], texts[0].shape[1]
    starts = [0, *accumulate(_rounded_up(length, ROWS) for length in lengths)]
    rows, band, columns = starts[-1], min(starts[-1], BAND), _rounded_up(max(lengths), _KEYS)
    states = empty((rows, width))
    states.fill(0)
    results = [states[start:][:length] for start, length in zip(starts, lengths, strict=False)]
    for result, text in zip(results, texts, strict=True):
        result[:] = text
    shapes = [(rows, 3 * width), (rows, width), (width, columns), (band, columns)]
    shapes += (band, len(layers.blocks[0].expand.bias)), (band, width)
    _run(states, np.array(lengths), layers, _Scratch(*map(empty, shapes)))
    return results


@simd_kernel
def _run(
    states: Out[Matrix[Floats]], lengths: Longs, layers: Layers, scratch: Out[_Scratch]
) -> None:
    """The texts lie end to end, each padded to a multiple of `ROWS`."""
    normalize(states, layers.embedding_norm, states)
    for place in range(len(layers.blocks)):
        block, start = layers.blocks[place], 0
        for first in range(0, len(states), BAND):
            band = slice(first, first + BAND)
            apply_linear(states[band], block.query_key_value, scratch.projections[band])
        for length in lengths:
            text = slice(start, start + _rounded_up(length, ROWS))
            _attend(scratch.projections[text], length, layers.heads, scratch, scratch.mixed[text])
            start = text.stop
        for first in range(0, len(states), BAND):
            band = slice(first, first + BAND)
            _finish_block(states[band], scratch.mixed[band], block, scratch)


@subroutine
def _attend(projections: Floats, length: int, heads: int, scratch: _Scratch, mixed: Floats) -> None:
    width, columns = mixed.shape[1], _rounded_up(length, _KEYS)
    size, keys = width // heads, scratch.keys
    for column in range(width):
        for token in range(length):
            keys[column, token] = projections[token, width + column]
        keys[column, length:columns] = 0
    for first in range(0, len(projections), BAND):
        queries = projections[first : first + BAND]
        scores = scratch.scores[: len(queries)]
        for head in range(0, width, size):
            multiply(queries, keys[head:], Product(size, columns, head, 0, 0), scores)
            scores[:, length:columns] = _HIDDEN
            softmax(scores, columns, np.float32(size**-0.5))
            with_values = Product(length, size, 0, 2 * width + head, head)
            multiply(scores, projections, with_values, mixed[first:])


@subroutine
def _finish_block(states: Floats, mixed: Floats, block: Block, scratch: _Scratch) -> None:
    hidden = scratch.hidden[: len(states)]
    apply_linear(mixed, block.output, scratch.update)
    _add_and_normalize(states, scratch.update, block.attention_norm)
    apply_linear(states, block.expand, hidden)
    gelu(hidden)
    apply_linear(hidden, block.contract, scratch.update)
    _add_and_normalize(states, scratch.update, block.output_norm)


@subroutine
def _rounded_up(number: int, multiple: int) -> int:
    return number + -number % multiple


@subroutine
def _add_and_normalize(states: Floats, update: Floats, norm: Norm) -> None:
    for row in range(len(states)):
        for column in range(states.shape[1]):
            states[row, column] += update[row, column]
    normalize(states, norm, states)
