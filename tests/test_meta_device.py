"""Every objective and network runs on torch's `meta` device, which stands in for a GPU.

A meta tensor has a shape and no values. So this finds a tensor that is made on the wrong device,
and a value that is read back, for which a GPU would have to wait.
"""

import importlib
import inspect
import pkgutil
from contextlib import contextmanager, suppress
from dataclasses import MISSING, fields
from itertools import chain
from pkgutil import resolve_name

import pytest
import torch
from every_kind import RECIPES, write_data
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import searchlab.models
import searchlab.training
from searchlab.models import embedder
from searchlab.models.architectures import ARCHITECTURES
from searchlab.models.network import Network
from searchlab.training.kind_table import KINDS
from searchlab.training.trainer import Trainer

META = torch.device("meta")
# For the settings that have no default. A new architecture may need to add to them.
SIZES = {"vocabulary": 50, "width": 16, "layers": 3, "heads": 2, "hidden": 24, "positions": 32}
SIZES |= {"end": 0, "side": 8, "patch": 4, "labels": 3, "activation": "gelu", "epsilon": 1e-5}
FAMILIES = sorted({row.settings for row in ARCHITECTURES.values()})


class OneDevice(TorchDispatchMode):
    """Many of meta's operations take a CPU tensor that CUDA's would refuse or have to copy."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        leaves = tree_leaves((arguments, options))
        tensors = (leaf for leaf in leaves if isinstance(leaf, torch.Tensor))
        devices = {tensor.device.type for tensor in tensors if tensor.ndim or tensor.is_meta}
        assert len(devices) < 2, f"{operation} is given tensors on the CPU and on the device"
        return operation(*arguments, **options or {})


@contextmanager
def on_meta(ran):
    """The classes of the modules that run are added to `ran`."""
    with (
        nn.modules.module.register_module_forward_hook(lambda module, *_: ran.add(type(module))),
        OneDevice(),
    ):
        yield


class PlannedError(Exception):
    """It ends a run once its stages are known."""


def run_objectives(recipe, data, ran):
    # On meta, an LSTM takes long over each token.
    short = {"length": 8} if hasattr(KINDS[recipe.kind].options, "length") else {}
    stages, settings = [], short | {"batch_tokens": 64}

    def fit(trainer, model, planned):
        stages.extend(planned)
        raise PlannedError

    with pytest.MonkeyPatch.context() as patch, suppress(PlannedError):
        patch.setattr(Trainer, "fit", fit)
        recipe.train(data, data.with_name("model"), settings, steps=1, device="cpu")
    with torch.no_grad():
        for stage in stages:
            stage.begin(60)
    batches = {stage.objective: stage.batch(0) for stage in stages}
    assert batches
    for objective, batch in batches.items():
        inputs = batch.on(META)
        objective.to(META)
        with on_meta(ran):
            loss = objective.train()(*inputs)
            loss.backward()
        assert (loss.device, loss.shape) == (META, ())


def run_network(network, ran):
    tokens, mask = torch.zeros(2, 5, dtype=int, device=META), torch.ones(2, 5, dtype=bool).to(META)
    if isinstance(network, Network):
        if spelling := network.settings.characters:
            tokens = tokens[..., None].expand(2, 5, 1 + spelling)
        module = embedder_with_every_part(network).to(META)
        calls = [lambda: module(tokens, mask), lambda: module(tokens), lambda: network(tokens)]
    elif hasattr(network, "start"):
        calls = [
            lambda: two_steps(network, tokens, network.start(network.encode(tokens, mask), mask))
        ]
    elif hasattr(network, "step"):
        calls = [lambda: two_steps(network, tokens, {})]
    else:
        pixels = torch.zeros(2, 3, SIZES["side"], SIZES["side"], device=META)
        calls = [lambda: network(pixels)]
    network.to(META).eval()
    with on_meta(ran), torch.no_grad():
        outputs = [call() for call in calls]
    assert {(output.device, len(output)) for output in outputs} == {(META, 2)}


def two_steps(decoder, tokens, cache):
    decoder.step(tokens, cache)
    return decoder.step(tokens[:, :1], cache)


def embedder_with_every_part(network):
    settings, width = network.settings, network.width * len(embedder.POOLINGS)
    head = [embedder.Projection(width, 8, True, nn.Tanh(), residual=True), embedder.Truncation(4)]
    mix, weights = embedder.ScalarMix([1] * settings.state_layers), torch.ones(settings.vocabulary)
    module = embedder.Embedder(network, list(embedder.POOLINGS), head, 1, mix, weights)
    module.corpus_words = embedder.CorpusWords(weights.long(), torch.ones(2, 4), 0.25)
    return module


def smallest(family, **changes):
    settings = resolve_name(family)
    needed = (field.name for field in fields(settings) if field.default is MISSING)
    return settings(**{name: SIZES[name] for name in needed} | changes).build()


def our_modules():
    packages = searchlab.models, searchlab.training
    found = chain(*(pkgutil.walk_packages(p.__path__, f"{p.__name__}.") for p in packages))
    return {
        member
        for file in found
        for member in vars(importlib.import_module(file.name)).values()
        if inspect.isclass(member) and member.__module__ == file.name
        if issubclass(member, nn.Module) and not inspect.isabstract(member)
    }


def test_every_objective_and_network_runs_and_none_is_left_out(tmp_path, subtests):
    ran = set()
    write_data(tmp_path / "data", 40)
    for recipe in RECIPES:
        with subtests.test(str(recipe)):
            run_objectives(recipe, tmp_path / "data", ran)
    clipped = smallest(ARCHITECTURES["elmo"].settings, cell_clip=3, projection_clip=3)
    for network in [*map(smallest, FAMILIES), clipped]:
        with subtests.test(type(network).__name__):
            run_network(network, ran)
    assert our_modules() - ran == set()


@pytest.mark.parametrize(
    "mistake",
    [
        lambda states: states @ torch.ones(3, 3),
        lambda states: nn.functional.embedding(torch.arange(3), states),
        lambda states: states[states > 0],
        lambda states: states.sum().item(),
    ],
)
def test_a_tensor_on_the_cpu_and_a_value_read_back_are_caught(mistake):
    with pytest.raises((AssertionError, RuntimeError)), on_meta(set()):
        mistake(torch.ones(3, 3, device=META))
