"""What a cross-encoder's files say about scoring a pair."""

from searchlab.checkpoints.checkpoint import Checkpoint
from searchlab.checkpoints.model_files import read_json, reading_settings
from searchlab.checkpoints.refusals import RefusedModelError
from searchlab.checkpoints.sentence_modules import MODEL_SETTINGS
from searchlab.errors import UnsupportedModelError


def pair_activation(checkpoint: Checkpoint) -> str:
    """Sigmoid or Identity. Refuse a model whose pairs the library would read differently."""
    name, folder = checkpoint.name, checkpoint.network_folder
    with reading_settings(name):
        settings = read_json(checkpoint.folder / MODEL_SETTINGS, {})
        config = checkpoint.config
        activation: str = (  # sentence-transformers has kept it in three places.
            settings.get("activation_fn")
            or config.get("sentence_transformers", {}).get("activation_fn")
            or config.get("sbert_ce_default_activation_function")
            or "torch.nn.Sigmoid"
        )
        if not activation.startswith("torch."):
            raise RefusedModelError(name, f"scores by {activation}, which is code of its own")
        activation = activation.rsplit(".", 1)[-1]
        inputs = read_json(folder / "tokenizer_config.json", {}).get("model_input_names")
        has_segments = checkpoint.outline.segments > 1
        unusual = {
            "activation_fn": activation not in ("Sigmoid", "Identity"),
            "default_prompt_name": settings.get("default_prompt_name"),
            "model_input_names": has_segments and inputs and "token_type_ids" not in inputs,
        }
    for key in filter(unusual.get, unusual):
        raise UnsupportedModelError(f"The model {name} sets '{key}', unlike searchlab's modules.")
    return activation
