"""A retriever's first stage: its word table alone, as a weighted bag of stems.

It starts from latent semantic analysis (Deerwester et al., 1990). With no layers to run, it then
sees a hundred times as much text as the whole network could.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn
from torch.nn import functional

from searchlab.analysis.analyzer import STOPPED, Analyzer
from searchlab.arrays import Bools, Floats, Longs
from searchlab.checkpoints import word_tokenizers
from searchlab.models.embedder import CorpusWords, Embedder
from searchlab.training.data.neighbours import idf, term_counts, unit_rows
from searchlab.training.data.token_store import TokenStore
from searchlab.training.data.topics import find_topics

SVD_PASSAGES = 50_000
# Of the tokens that the lexical index would not keep: punctuation and stop words.
_STOPPED_WEIGHT = 0.05
# A large corpus has more subjects than the table has dimensions, and training takes dimensions from
# the rare subjects. So the model is a blend with its start (Wortsman et al., 2022).
_START_SHARE_BY_PASSAGES = (20_000, 100_000), (0, 0.5)


class Stems(NamedTuple):
    of_token: Longs  # each token's stem, by its number
    is_stopped: Bools  # for each stem


class StemBag(nn.Module):
    """It embeds like an Embedder. Tokens with one stem share a vector and a weight."""

    stems: Tensor
    topics: Tensor  # of the passages. They are kept here so that a checkpoint holds them.
    start_vectors: Tensor
    start_log_weights: Tensor

    def __init__(self, stems: Stems, width: int, passages: int) -> None:
        super().__init__()
        self._is_stopped = stems.is_stopped
        self.register_buffer("stems", torch.from_numpy(stems.of_token))
        self.register_buffer("topics", torch.zeros(passages, dtype=torch.int64))
        self.vectors = nn.Parameter(torch.randn(len(self._is_stopped), width))
        self.log_weights = nn.Parameter(torch.zeros(len(self._is_stopped), 1))
        self.register_buffer("start_vectors", self.vectors.detach().clone())
        self.register_buffer("start_log_weights", self.log_weights.detach().clone())
        self._start_share = float(np.interp(passages, *_START_SHARE_BY_PASSAGES))

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        stems = self.stems[tokens]
        vectors, log_weights = (self.vectors, self.log_weights) if self.training else self._blend()
        # The table's rows count by their direction alone, as they will after BERT's first norm.
        scales = log_weights.exp() / vectors.norm(dim=1, keepdim=True)
        weights = functional.embedding(stems, scales)[..., 0] * mask
        sums = functional.embedding_bag(stems, vectors, mode="sum", per_sample_weights=weights)
        return functional.normalize(sums, dim=-1)

    def _blend(self) -> tuple[Tensor, Tensor]:
        """The unit vectors and the log weights that are validated, and saved."""
        vectors = functional.normalize(self.vectors).lerp(self.start_vectors, self._start_share)
        log_weights = self.log_weights.lerp(self.start_log_weights, self._start_share)
        return functional.normalize(vectors), log_weights

    def start(self, store: TokenStore, random: np.random.Generator, table: Tensor | None) -> None:
        """Weights are IDF. Vectors are those of the SVD, or the means of a given table's."""
        stems, (count, width) = self.stems.numpy(force=True), self.vectors.shape

        def counted(passages: Longs) -> scipy.sparse.csr_matrix:
            return term_counts([stems[store[passage]] for passage in passages], count)

        counts = counted(random.permutation(len(store))[:SVD_PASSAGES])
        weights = idf(counts)
        weights[self._is_stopped] *= _STOPPED_WEIGHT
        weights[counts.getnnz(0) == 0] = 1e-6  # Nothing is known of it, so its vector is noise.
        self.log_weights.copy_(torch.from_numpy(np.log(weights))[:, None])
        if table is None:
            matrix = unit_rows(counts, weights)
            directions = torch.from_numpy(_word_directions(matrix, width, random))
            vectors = 1e-8 * self.vectors + directions.to(self.vectors.device)
        else:
            vectors = torch.zeros_like(self.vectors).index_add_(0, self.stems, table)
        self.start_vectors.copy_(functional.normalize(vectors))
        self.start_log_weights.copy_(self.log_weights)
        self.vectors.copy_(self.start_vectors * width**0.5)
        rows = self.vectors.numpy(force=True)

        def embed(passages: Longs) -> Floats:
            sums = torch.from_numpy(unit_rows(counted(passages), weights) @ rows)
            return functional.normalize(sums).numpy()

        self.topics.copy_(torch.from_numpy(find_topics(embed, len(store), random)))

    def as_corpus_words(self, is_known: Bools, share: float) -> CorpusWords:
        """An empty table for `fill`: a row for each known token's stem, and one for all others."""
        stems = np.where(is_known, self.stems.numpy(force=True), -1)
        distinct, rows = np.unique(np.append(stems, -1), return_inverse=True)
        vectors = torch.zeros(len(distinct), self.vectors.shape[1])
        return CorpusWords(torch.from_numpy(rows[:-1]), vectors, share)

    def fill(self, words: CorpusWords) -> None:
        known = words.rows > 0
        vectors, log_weights = self._blend()
        words.vectors[words.rows[known]] = (vectors * log_weights.exp())[self.stems[known]]

    def copy_to(self, embedder: Embedder, with_table: bool) -> None:
        """Give each of the embedder's tokens the weight, and perhaps the vector, of its stem."""
        assert embedder.log_weights is not None
        vectors, log_weights = self._blend()
        embedder.log_weights.copy_(log_weights[self.stems, 0])
        if with_table:
            table = vectors[self.stems] * vectors.shape[1] ** 0.5
            embedder.encoder.get_parameter("tokens.weight").copy_(table)


def _word_directions(
    matrix: scipy.sparse.csr_matrix, width: int, random: np.random.Generator
) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    rank, seed = min(width, *matrix.shape), int(random.integers(1 << 31))
    _, _, directions = randomized_svd(matrix, rank, n_iter=3, random_state=seed)
    return np.pad(directions.T, [(0, 0), (0, width - rank)])


def find_stems(tokens: list[str], analyzer: Analyzer) -> Stems:
    analyzed = analyzer.analyze([word_tokenizers.bare(token) for token in tokens])
    numbers: dict[int | str, int] = {}
    stems, is_stopped = [], {}
    word_starts = word_tokenizers.word_starts(tokens)
    for place, (token, starts) in enumerate(zip(tokens, word_starts, strict=True)):
        terms = analyzed.terms[analyzed.offsets[place] : analyzed.offsets[place + 1]].tolist()
        is_special = token in word_tokenizers.SPECIAL
        is_word = starts and not is_special and len(terms) == 1 and terms[0] != STOPPED
        stems.append(numbers.setdefault(terms[0] if is_word else token, len(numbers)))
        is_stopped[stems[-1]] = is_special or not terms or (starts and terms == [STOPPED])
    return Stems(np.array(stems), np.array(list(is_stopped.values())))
