"""A Llama for llama.cpp that gives one reply to everything."""

import gguf
import numpy as np
from llama_server import finish

_SPECIAL = "<unk>", "<s>", "<|im_start|>", "<|im_end|>"
_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
END = _SPECIAL.index("<|im_end|>")


def write_llama(path, reply, width=32):
    """Its layer adds nothing, so the last token alone decides the next. `reply` is one letter."""
    vocabulary = [*_SPECIAL, "▁", *(f"<0x{byte:02X}>" for byte in range(256))]
    said = vocabulary.index(f"<0x{ord(reply):02X}>")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(2048)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(vocabulary)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.UNKNOWN, *[kinds.CONTROL] * 3, kinds.NORMAL, *[kinds.BYTE] * 256])
    writer.add_token_scores([0.0] * len(vocabulary))
    writer.add_eos_token_id(END)
    writer.add_chat_template(_TEMPLATE)
    states, output = np.zeros((2, len(vocabulary), width), np.float32)
    states[:, 0], states[said, :2] = 1, (0, 1)
    output[said, 0] = output[END, 1] = 10
    writer.add_tensor("token_embd.weight", states)
    writer.add_tensor("output.weight", output)
    for name in "output_norm", "blk.0.attn_norm", "blk.0.ffn_norm":
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    for name in "attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down":
        writer.add_tensor(f"blk.0.{name}.weight", np.zeros((width, width), np.float32))
    finish(writer)
    return path
