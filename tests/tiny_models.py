"""Small models with random weights, saved by the libraries whose layouts searchlab reads."""

import re
import string

from support import SAMPLE

WIDTH = 32


def save_network(folder, family="bert", seed=0, task="AutoModel", **settings):
    import torch
    import transformers

    text = (SAMPLE / "corpus.jsonl").read_text()
    words = sorted({*re.findall(r"[a-z]+|\S", text.lower()), *string.ascii_lowercase})
    endings = [f"##{letter}" for letter in string.ascii_lowercase + string.digits]
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words, *endings]
    hidden = {"hidden_dim" if family == "distilbert" else "intermediate_size": 2 * WIDTH}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(vocabulary),
        hidden_size=WIDTH,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=66,
        **hidden | settings,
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


def save_sentence_model(folder, pooling="mean", dense=False, prompts=None, seed=0, **options):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    network = save_network(folder / "network", seed=seed)
    pooler = modules.Pooling(WIDTH, pooling, **options)
    parts = [modules.Transformer(str(network), max_seq_length=48), pooler]
    if dense:
        parts += [modules.Normalize(), modules.Dense(pooler.pooling_output_dimension, 16)]
    SentenceTransformer(modules=parts, prompts=prompts).save(
        str(folder / "model"), create_model_card=False
    )
    return folder / "model"


def save_cross_encoder(folder, family="bert"):
    return save_network(folder, family, task="AutoModelForSequenceClassification", num_labels=1)
