"""Small pictures, and small models with random weights that look at them."""

import io
import json
import string
from pathlib import Path

import numpy as np
from PIL import Image

LABELS = ["laptop, notebook", "train", "leave", "coffee", "office", "holiday"]
_SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2}
_SMALL |= {"num_attention_heads": 4}


def drawn(seed, size=(48, 32)):
    """Smooth patches of colour, which survive JPEG."""
    patches = np.random.default_rng(seed).integers(256, size=(2, 3, 3), dtype=np.uint8)
    return Image.fromarray(patches).resize(size, Image.Resampling.BILINEAR)


def as_bytes(image, kind="PNG", **options):
    image.save(data := io.BytesIO(), kind, **options)
    return data.getvalue()


def _shaken(model):
    """Biases start at 0 and norms at 1, which would hide a wrong name."""
    import torch

    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return model


def save_vit(folder, seed=0):
    import torch
    import transformers

    torch.manual_seed(seed)
    labels = dict(enumerate(LABELS))
    config = transformers.ViTConfig(image_size=16, patch_size=4, id2label=labels, **_SMALL)
    _shaken(transformers.ViTForImageClassification(config)).save_pretrained(folder)
    pixels = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4], "size": 16}
    Path(folder, "preprocessor_config.json").write_text(json.dumps(pixels))
    return Path(folder)


def save_clip(folder):
    """In the layout of transformers."""
    import torch
    import transformers

    letters = string.ascii_lowercase + string.digits + string.punctuation
    tokens = [
        *letters,
        *(f"{letter}</w>" for letter in letters),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    vocabulary = {token: number for number, token in enumerate(tokens)}
    text = {"vocab_size": len(tokens), "max_position_embeddings": 77}
    text |= {"bos_token_id": len(tokens) - 2, "eos_token_id": len(tokens) - 1}
    torch.manual_seed(0)
    config = transformers.CLIPConfig(
        text_config=_SMALL | text,
        vision_config=_SMALL | {"image_size": 16, "patch_size": 4},
        projection_dim=16,
    )
    _shaken(transformers.CLIPModel(config)).save_pretrained(folder)
    transformers.CLIPProcessor(
        transformers.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16),
        transformers.CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=77),
    ).save_pretrained(folder)
    return Path(folder)
