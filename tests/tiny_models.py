"""Small models with random weights, saved by the libraries whose layouts searchlab reads."""

import json
import re
import string

from support import SAMPLE

WIDTH = 32


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_tensors(folder, **changes):
    """None drops a tensor."""
    from safetensors.torch import load_file, save_file

    tensors = load_file(folder / "model.safetensors") | changes
    kept = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})


def shard(folder):
    """Its network is saved again, in several files."""
    import transformers

    [architecture] = json.loads((folder / "config.json").read_text())["architectures"]
    model = getattr(transformers, architecture).from_pretrained(folder)
    (folder / "model.safetensors").unlink()
    model.save_pretrained(folder, max_shard_size="20KB")
    assert len(list(folder.glob("model-*.safetensors"))) > 1
    return folder


def nest(folder):
    """The layout of sentence-transformers' first releases."""
    (folder / "0_Transformer").mkdir()
    for file in list(folder.glob("*.*")):
        if file.name not in ("modules.json", "config_sentence_transformers.json"):
            file.rename(folder / "0_Transformer" / file.name)
    first, *others = json.loads((folder / "modules.json").read_text())
    (folder / "modules.json").write_text(json.dumps([first | {"path": "0_Transformer"}, *others]))
    return folder


def save_network(folder, family="bert", seed=0, task="AutoModel", width=WIDTH, heads=4, **settings):
    import torch
    import transformers

    text = (SAMPLE / "corpus.jsonl").read_text()
    words = sorted({*re.findall(r"[a-z]+|\S", text.lower()), *string.ascii_lowercase})
    endings = [f"##{letter}" for letter in string.ascii_lowercase + string.digits]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *endings]
    hidden = {"hidden_dim" if family == "distilbert" else "intermediate_size": 2 * width}
    if family == "modernbert":  # Its usual special tokens lie outside this vocabulary.
        ids = {f"{role}_token_id": 0 for role in ("pad", "bos", "eos", "cls", "sep")}
        settings = ids | {"local_attention": 8} | settings
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(vocabulary),
        hidden_size=width,
        num_hidden_layers=2,
        num_attention_heads=heads,
        **hidden | {"max_position_embeddings": 66} | settings,
    )
    torch.manual_seed(seed)
    model = getattr(transformers, task).from_config(config)
    with torch.no_grad():  # Biases start at 0 and norms at 1, which would hide a wrong name.
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokens = {token: number for number, token in enumerate(vocabulary)}
    transformers.BertTokenizer(vocab=tokens).save_pretrained(folder)
    return folder


def save_sentence_model(
    folder, pooling="mean", dense=False, prompts=None, seed=0, width=WIDTH, **options
):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    network = save_network(folder / "network", seed=seed, width=width)
    pooler = modules.Pooling(width, pooling, **options)
    parts = [modules.Transformer(str(network), max_seq_length=48), pooler]
    if dense:
        parts += [modules.Normalize(), modules.Dense(pooler.pooling_output_dimension, 16)]
    SentenceTransformer(modules=parts, prompts=prompts).save(
        str(folder / "model"), create_model_card=False
    )
    return folder / "model"


def save_cross_encoder(folder, family="bert"):
    return save_network(folder, family, task="AutoModelForSequenceClassification", num_labels=1)
