"""Decide what `embed` is to do: with which models and settings, and into which vector set."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.names import (
    DEFAULT_MODEL,
    DEFAULT_PICTURE_MODEL,
    TRAINED,
    full_name,
    is_folder,
    is_trained,
)
from searchlab.checkpoints.training_record import read_record
from searchlab.encoders.backends import open_model
from searchlab.encoders.compute_options import AUTO, is_precise_enough
from searchlab.encoders.encoder import EmbeddingModel
from searchlab.encoders.endpoint_options import refuse_for_endpoint
from searchlab.errors import SearchlabError, UsageError
from searchlab.files import expand_home
from searchlab.jobs.trained_models import MODELS
from searchlab.models.weight_files import WEIGHTS
from searchlab.ranking.vector_models import model_changed, model_folder, open_for_retrieval
from searchlab.store.endpoint_consent import require_consent
from searchlab.store.vector_sets import PictureSettings, VectorSet, VectorSettings
from searchlab.store.vector_store import VectorStore
from searchlab.vector_files.manifest import Manifest, complete_manifest

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class EmbedRequest:
    """The arguments of `Index.embed`."""

    model: str | os.PathLike[str] | None
    device: str
    picture_model: str | os.PathLike[str] | None = None
    train: str | None = None
    minutes: float | None = None
    steps: int | None = None
    seed: int = 0
    truncate: bool | None = None
    fast: bool | None = None
    replace: bool = False
    vectors_from: str | os.PathLike[str] | None = None
    precision: str = "auto"
    threads: int | None = None
    ray: str | None = None
    is_device_given: bool = False  # or else it is that of the `Index`

    def __post_init__(self) -> None:
        if self.train and self.vectors_from is not None:
            raise UsageError("Give `train=...` or `vectors_from=...`, not both.")
        has_budget = (self.minutes, self.steps, self.seed) != (None, None, 0)
        if (self.model and self.train) or (has_budget and not self.train):
            raise UsageError(
                "`minutes=...`, `steps=...` and `seed=...` go with `train=...`, "
                "and `model=...` does not."
            )


class ImportedVectors(NamedTuple):
    """The output of `encode` that `vectors_from` names."""

    folder: Path
    manifest: Manifest
    is_usable: bool  # False if it may be less precise than the request wants


class EmbedPlan(NamedTuple):
    model: EmbeddingModel
    settings: VectorSettings
    imported: ImportedVectors | None
    serving: VectorSet | None  # the model's set that searches use
    unfinished: VectorSet | None  # a replacement for it that was begun
    target: VectorSet | None  # the set to add to, or None for a new one


def plan_embed(store: VectorStore, request: EmbedRequest, has_images: bool) -> EmbedPlan:
    """It trains the model, if the request asks for that."""
    index, sets, imported = store.folder, store.vector_sets(), _read_import(request)
    name = _choose_name(request, imported, sets)
    device = request.device if request.is_device_given and not has_images else AUTO
    refuse_for_endpoint(name, request.fast, request.precision, request.ray, device)
    require_consent(index, name)
    sets = _follow_moved_model(store, sets, name)
    by_serving = {found.serving: found for found in sets if found.model == name}
    serving, unfinished = by_serving.get(True), by_serving.get(False)

    if serving and (not request.replace or (is_trained(name) and not request.train)):
        if request.train:
            log.info("This index has the model %s; `replace=True` trains a new one.", name)
        model = open_model(name, model_folder(index, name, serving.settings)).kept()
    elif request.train:
        model = open_model(name, _train(index, request, name, serving))
    else:
        model = _fetch(name, imported)

    latest = (request.replace and unfinished) or serving
    settings = _choose_settings(index, request, imported, latest, model)
    if has_images or request.picture_model:
        earlier = [found.settings.pictures for found in [latest, *sets] if found]
        settings = replace(settings, pictures=_choose_vit(index, request, model, earlier))

    target = unfinished if request.replace else serving
    conflict = target and _conflict(index, target, settings)  # Unlike vectors never share a set.
    if conflict and not request.replace:
        raise SearchlabError(conflict)
    return EmbedPlan(model, settings, imported, serving, unfinished, None if conflict else target)


def _read_import(request: EmbedRequest) -> ImportedVectors | None:
    if request.vectors_from is None:
        return None
    manifest = complete_manifest(folder := expand_home(request.vectors_from))
    if not (manifest.recipe.passages or manifest.recipe.truncate):
        raise SearchlabError(
            f"An index needs a vector for each passage; encode {folder} with `passages=True`."
        )
    is_usable = is_precise_enough(manifest.precision, manifest.is_verified, request.precision)
    return ImportedVectors(folder, manifest, is_usable)


def _choose_name(
    request: EmbedRequest, imported: ImportedVectors | None, sets: list[VectorSet]
) -> str:
    """A stored name is taken as it is, since a folder here may have the name of a hub's model."""
    if request.train:
        return TRAINED + request.train
    if request.model or not (imported or sets):
        return full_name(request.model or DEFAULT_MODEL)
    return imported.manifest.model if imported else sets[0].model


def _follow_moved_model(store: VectorStore, sets: list[VectorSet], name: str) -> list[VectorSet]:
    """A set whose model's folder has gone passes to another folder with the same model in it."""
    orphans = [found for found in sets if is_folder(found.model) and not Path(found.model).exists()]
    if not orphans or not is_folder(name) or any(found.model == name for found in sets):
        return sets
    model = open_model(name, fetch_model(name))
    fingerprint = model.fingerprint()
    old_names = [found.model for found in orphans if found.settings.fingerprint == fingerprint]
    with store.writing() as writer:
        for found in orphans:
            if found.model in old_names[:1]:
                settings = replace(found.settings, folder=name, stamp=model.stamp())
                writer.update_vector_set(found._replace(model=name, settings=settings))
        return writer.vector_sets()


def _train(index: Path, request: EmbedRequest, name: str, serving: VectorSet | None) -> Path:
    """The same request resumes a run that was killed, whether it was training or embedding."""
    from searchlab.jobs.train_model import train

    generation = int(serving.settings.folder.rpartition(".")[2]) + 1 if serving else 1
    folder = index / MODELS / f"{name}.{generation}"
    job: dict[str, Any] = {"arch": request.train, "seed": request.seed}
    job |= {"minutes": request.minutes, "steps": request.steps}
    earlier = read_record(folder).get("job", {})
    is_same = all(earlier.get(option) == value for option, value in job.items())
    if not (is_same and (folder / WEIGHTS).exists()):
        train("retriever", index, output=folder, replace=True, device=request.device, **job)
    return folder


def _fetch(name: str, imported: ImportedVectors | None) -> EmbeddingModel:
    """The revision that made the imported vectors, or else the newest."""
    revision = imported.manifest.revision if imported and imported.manifest.model == name else None
    return open_for_retrieval(name, fetch_model(name, revision), has_vectors=bool(imported))


def _choose_vit(
    index: Path, request: EmbedRequest, model: EmbeddingModel, used: list[PictureSettings | None]
) -> PictureSettings | None:
    """By default it is the first that was used. A CLIP model needs none."""
    if model.reads_images:
        if request.picture_model:
            raise UsageError(
                f"{model.name} reads pictures itself, so it takes no `picture_model=...`."
            )
        return None
    from searchlab.checkpoints.vit_checkpoint import read_picture_model  # It imports torch.

    earlier = next(filter(None, used), None)
    usual = earlier.model if earlier else DEFAULT_PICTURE_MODEL
    name = full_name(request.picture_model) if request.picture_model else usual
    if earlier and earlier.model == name:
        vit = read_picture_model(name, model_folder(index, name, earlier))
        if vit.stamp() == earlier.stamp:
            return earlier
    else:
        vit = read_picture_model(name, fetch_model(name, for_pictures=True))
    revision = None if is_folder(name) else vit.folder.name
    return PictureSettings(name, vit.fingerprint(), revision, str(vit.folder), vit.stamp())


def _choose_settings(
    index: Path,
    request: EmbedRequest,
    imported: ImportedVectors | None,
    latest: VectorSet | None,
    model: EmbeddingModel,
) -> VectorSettings:
    """What the request leaves open is as in the imported vectors, or else in the latest set."""
    fingerprint, truncate, fast = model.fingerprint(), request.truncate, request.fast
    if imported and imported.manifest.recipe.fingerprint != fingerprint:
        raise SearchlabError(
            f"The vectors in {imported.folder} are by {imported.manifest.model}, and the "
            f"files of {model.name} here are another model's."
        )
    if imported and fast not in (None, imported.manifest.recipe.fast):
        raise SearchlabError(
            f"The vectors in {imported.folder} were made "
            f"{'without' if fast else 'with'} `fast=True`, and an index cannot mix the two."
        )
    is_verified = True
    if imported and imported.is_usable:
        is_verified = imported.manifest.is_verified
    elif latest and latest.settings.fingerprint == fingerprint:
        is_verified = latest.settings.verified_precision
    usual = imported.manifest.recipe if imported else latest and latest.settings
    is_inside = is_trained(model.name)
    return VectorSettings(
        verified_precision=is_verified,
        truncate=bool(usual and usual.truncate) if truncate is None else truncate,
        fast=bool(usual and usual.fast) if fast is None else fast,
        pictures=latest.settings.pictures if latest else None,
        stamp=model.stamp(),
        fingerprint=fingerprint,
        revision=None if is_inside or is_folder(model.name) else model.folder.name,
        folder=str(model.folder.relative_to(index) if is_inside else model.folder),
    )


def _conflict(index: Path, found: VectorSet, new: VectorSettings) -> str | None:
    old = found.settings
    if old.fingerprint != new.fingerprint:
        return model_changed(index, found.model)
    if old.pictures and new.pictures and old.pictures.fingerprint != new.pictures.fingerprint:
        return (
            f"The pictures were embedded by {old.pictures.model} as it was then, which is not this "
            "picture model; add `replace=True` to embed them anew."
        )
    for option in ("truncate", "fast"):
        if getattr(old, option) != getattr(new, option):
            how = "with" if getattr(old, option) else "without"
            return (
                f"This index was embedded by {found.model} {how} `{option}=True`; "
                "add `replace=True` to embed it the other way."
            )
    return None
