"""`train bert`: masked-language modelling with next-sentence prediction."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, cast

import torch
from tokenizers import Tokenizer
from torch import Tensor

from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.embedder_loader import load_embedder
from searchlab.errors import UsageError
from searchlab.models.bert import Bert, BertPretraining, published_head_name, read_published
from searchlab.models.embedder import Embedder
from searchlab.training.context import TrainingContext, TrainingPlan, embedder_plan
from searchlab.training.data.masked_examples import MASKINGS, Masker
from searchlab.training.data.token_store import Splits
from searchlab.training.hyperparameters import WordTableOptions, setting
from searchlab.training.new_networks import network_settings, new_encoder
from searchlab.training.stage import Stage, mean_loss


@dataclass(frozen=True)
class BertOptions(WordTableOptions):
    fine_tuning: ClassVar = {"rate": 1e-4}

    masking: str = setting("token", among=MASKINGS)
    next_sentence: bool = True
    length: int = setting(128, least=8)  # of the pieces of text


def plan(context: TrainingContext, options: BertOptions) -> TrainingPlan:
    checkpoint = context.parent or context.new_checkpoint(partial(_new_model, context, options))
    if checkpoint.architecture.pretraining != "bert":
        raise UsageError(f"The model {checkpoint.name} is no BERT.")
    embedder = load_embedder(checkpoint, "")
    stage = pretraining(context, checkpoint, embedder, options, context.splits(checkpoint, 200))

    def head() -> dict[str, Tensor]:
        tensors = stage.objective.state_dict().items()
        return {published_head_name(name): t for name, t in tensors if not name.startswith("bert.")}

    published = read_published(checkpoint.weights)
    for name, tensor in head().items():
        if name in published and published[name].shape == tensor.shape:
            tensor.copy_(published[name])
    return embedder_plan(checkpoint, embedder, [stage], head)


def pretraining(
    context: TrainingContext,
    checkpoint: Checkpoint,
    embedder: Embedder,
    options: BertOptions,
    splits: Splits,
) -> Stage:
    bert = cast(Bert, embedder.encoder)
    objective = BertPretraining(bert)
    with torch.no_grad():  # It starts as a model of the tokens' frequencies.
        objective.token_bias.copy_(splits.training.store.log_frequencies(bert.settings.vocabulary))
        # The table is the output matrix too, and given word vectors may be far longer than BERT's.
        objective.norm.weight.fill_(min(0.05 / bert.tokens.weight.std().item(), 1))
    pairs = options.next_sentence and bert.settings.segments > 1
    masker = Masker(checkpoint, options.masking, pairs, options.length)
    frozen = ("bert.tokens.",) * options.freeze + ("pooler.", "next_sentence.") * (not pairs)
    training, validation = (
        split.sampler(masker.batch, options.batch_tokens, context.request.seed, options.length)
        for split in splits
    )
    return Stage(
        "pretraining",
        objective,
        training,
        mean_loss(objective, validation),
        lr_scale=lambda name: float(not name.startswith(frozen)),
    )


def _new_model(context: TrainingContext, options: BertOptions) -> tuple[Embedder, Tokenizer]:
    network, tokenizer = new_encoder(context, network_settings("bert", context.request), options)
    return Embedder(network), tokenizer
