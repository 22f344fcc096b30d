"""llama.cpp's server on loopback, around a model that is written here with the `gguf` package."""

import os
import socket
import string
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import numpy as np
from support import ROOT, unavailable

# A conda environment with `llama.cpp`.
PROGRAM = Path(os.environ.get("SEARCHLAB_LLAMA") or ROOT / ".venv-llama") / "bin/llama-server"
_START_SECONDS = 60


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def llama_server(model, *options, port=None):
    """It yields the base of an address: `http://127.0.0.1:PORT/v1`. `model` is a GGUF file."""
    if not PROGRAM.exists():
        unavailable(f"there is no {PROGRAM}; `make test` needs micromamba")
    port, log = port or free_port(), Path(model).with_suffix(".log")
    command = [PROGRAM, "--model", model, "--host", "127.0.0.1", "--port", port, "--offline"]
    command += ["--threads", 1, "--threads-http", 4, "--no-warmup", *options]
    # With no variables of ours, none can tell it to fetch a model or to use a proxy.
    environment = {"PATH": os.defpath, "HOME": str(log.parent), "OMP_NUM_THREADS": "1"}
    with (
        log.open("w") as output,
        subprocess.Popen(
            map(str, command), stdout=output, stderr=output, env=environment
        ) as server,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _is_ready(port):
                assert server.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.02)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def _is_ready(port):
    with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", port, 5)) as http:
        http.request("GET", "/health")
        return http.getresponse().status == 200
    return False


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_bert(path, vocabulary, tensors, heads):
    """A BERT that pools by the mean. `tensors` has llama.cpp's names."""
    import gguf

    writer = gguf.GGUFWriter(path, "bert")
    hidden, width = tensors["blk.0.ffn_up.weight"].shape
    writer.add_context_length(len(tensors["position_embd.weight"]))
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(hidden)
    writer.add_block_count(sum(name.endswith("ffn_up.weight") for name in tensors))
    writer.add_head_count(heads)
    writer.add_layer_norm_eps(1e-12)
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_tokenizer_model("bert")
    writer.add_token_type_count(2)
    writer.add_token_list(list(map(_spelt, vocabulary)))
    writer.add_token_types([3 if _is_special(token) else 1 for token in vocabulary])
    for role, token in ("pad", "PAD"), ("unk", "UNK"), ("bos", "CLS"), ("sep", "SEP"):
        getattr(writer, f"add_{role}_token_id")(vocabulary.index(f"[{token}]"))
    writer.add_mask_token_id(vocabulary.index("[MASK]"))
    for name, tensor in tensors.items():
        writer.add_tensor(name, np.asarray(tensor, np.float32))
    finish(writer)
    return path


def _is_special(token):
    return token.startswith("[") and token.endswith("]")


def _spelt(token):
    """llama.cpp marks the start of a word, where WordPiece marks its rest."""
    return token if _is_special(token) else token[2:] if token.startswith("##") else f"▁{token}"


def write_random_bert(path, words=(), seed=0, width=32, positions=128):
    """Its layer adds little to the words' vectors, so texts that share words are near."""
    signs = string.ascii_lowercase + string.digits
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    vocabulary += [*sorted({*words, *signs, *string.punctuation}), *(f"##{one}" for one in signs)]
    normal = np.random.default_rng(seed).normal
    tensors = {
        "token_embd.weight": normal(0, 1, (len(vocabulary), width)),
        "position_embd.weight": normal(0, 0.05, (positions, width)),
        "token_types.weight": np.zeros((2, width)),
    }
    for name in "attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down":
        tensors[f"blk.0.{name}.weight"] = normal(0, 0.05, (width, width))
        tensors[f"blk.0.{name}.bias"] = np.zeros(width)
    for name in "token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm":
        tensors[f"{name}.weight"], tensors[f"{name}.bias"] = np.ones(width), np.zeros(width)
    return write_bert(path, vocabulary, tensors, heads=1)


def convert_bert(folder, path):
    """From a folder in the hub's layout."""
    import json

    import gguf
    from safetensors.numpy import load_file

    config = json.loads((folder / "config.json").read_text())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    tensors = {
        names.get_name(name, (".weight", ".bias")): tensor
        for name, tensor in load_file(folder / "model.safetensors").items()
        if not name.startswith("pooler.") and name != "embeddings.position_ids"
    }
    numbers = json.loads((folder / "tokenizer.json").read_text())["model"]["vocab"]
    vocabulary = sorted(numbers, key=numbers.get)
    return write_bert(path, vocabulary, tensors, config["num_attention_heads"])
