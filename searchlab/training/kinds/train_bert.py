"""`train bert`: masked-language modelling with next-sentence prediction."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor

from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.embedder_loader import load_embedder
from searchlab.errors import UsageError
from searchlab.models.bert import Bert
from searchlab.models.bert_weights import published_head_name, read_published
from searchlab.models.embedder import Embedder
from searchlab.models.language_heads import BertPretraining
from searchlab.training.masked_examples import MASKINGS, Masker
from searchlab.training.session import Plan, Session, Split
from searchlab.training.shapes import Starting, choose_shape, new_network
from searchlab.training.stage import Stage, mean_loss
from searchlab.training.train_request import Job, setting


@dataclass(frozen=True)
class Options(Starting):
    masking: str = setting("token", among=MASKINGS)
    next_sentence: bool = True
    length: int = setting(128, least=8)  # of the pieces of text


def defaults(job: Job) -> Options:
    return Options(rate=1e-4) if job.parent else Options()


def plan(session: Session, options: Options) -> Plan:
    checkpoint = session.parent or session.start(partial(_new_model, session, options))
    embedder = load_embedder(checkpoint, "")
    if not isinstance(embedder.encoder, Bert):
        raise UsageError(f"The model {checkpoint.name} is no BERT.")
    own = stage(session, checkpoint, embedder.encoder, options, *session.splits(checkpoint, 200))

    def head() -> dict[str, Tensor]:
        tensors = own.objective.state_dict().items()
        return {published_head_name(name): t for name, t in tensors if not name.startswith("bert.")}

    published = read_published(checkpoint.weights)
    for name, tensor in head().items():
        if name in published and published[name].shape == tensor.shape:
            tensor.copy_(published[name])
    return Plan(embedder, [own], session.saver(checkpoint, embedder, head))


def stage(
    session: Session,
    checkpoint: Checkpoint,
    bert: Bert,
    options: Options,
    training: Split,
    aside: Split,
) -> Stage:
    objective = BertPretraining(bert)
    counts = training.store.counts(bert.settings.vocabulary) + 1.0
    with torch.no_grad():  # It starts as a model of the tokens' frequencies.
        objective.token_bias.copy_(torch.from_numpy(np.log(counts / counts.sum())))
        # The table is the output matrix too, and given word vectors may be far longer than BERT's.
        objective.norm.weight.fill_(min(0.05 / bert.tokens.weight.std().item(), 1))
    pairs = options.next_sentence and bert.settings.segments > 1
    masker = Masker(checkpoint, options.masking, pairs, options.length)
    frozen = ("bert.tokens.",) * options.freeze + ("pooler.", "next_sentence.") * (not pairs)
    trained, held = (
        split.buckets(options.batch_tokens, session.job.seed, options.length)
        for split in (training, aside)
    )
    return Stage(
        "pretraining",
        objective,
        trained.batches(partial(masker.batch, training)),
        mean_loss(objective, held.batches(partial(masker.batch, aside)), len(held)),
        pace=lambda name: float(not name.startswith(frozen)),
    )


def _new_model(session: Session, options: Options) -> tuple[Embedder, Tokenizer]:
    network, tokenizer = new_network(session, choose_shape("bert", session.job), options)
    return Embedder(network), tokenizer
