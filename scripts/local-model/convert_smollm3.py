"""Writes SmolLM3's weights as a GGUF file in Q8_0. Ollama cannot import them, and llama.cpp's converter needs torch.

usage: convert_smollm3.py WEIGHTS_FOLDER OUTPUT
"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 - it teaches numpy bfloat16
from safetensors import safe_open

QUANTISED = gguf.GGMLQuantizationType.Q8_0


def describe(writer: Any, config: dict[str, Any]) -> None:
    keys = {
        writer.add_vocab_size: "vocab_size",
        writer.add_context_length: "max_position_embeddings",
        writer.add_block_count: "num_hidden_layers",
        writer.add_embedding_length: "hidden_size",
        writer.add_feed_forward_length: "intermediate_size",
        writer.add_head_count: "num_attention_heads",
        writer.add_head_count_kv: "num_key_value_heads",
        writer.add_layer_norm_rms_eps: "rms_norm_eps",
        writer.add_rope_freq_base: "rope_theta",
    }
    for add, key in keys.items():
        add(config[key])
    writer.add_rope_dimension_count(head_size(config))
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)


def head_size(config: dict[str, Any]) -> int:
    return int(config["hidden_size"] // config["num_attention_heads"])


def add_vocabulary(writer: Any, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    ordinary = tokenizer["model"]["vocab"]
    texts = sorted(ordinary, key=ordinary.get)
    kinds = [gguf.TokenType.NORMAL] * len(texts)
    for token in sorted(tokenizer["added_tokens"], key=lambda token: token["id"]):
        texts.append(token["content"])
        # The tags of a tool call are not special, and must reach the reply.
        kinds.append(gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED)
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe")
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer: Any, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.SMOLLM3, config["num_hidden_layers"])
    for shard in sorted(folder.glob("*.safetensors")):
        with safe_open(shard, framework="numpy") as tensors:
            for name in tensors.keys():  # noqa: SIM118 - it is no dictionary
                weights = tensors.get_tensor(name).astype("float32")
                own_name = names.get_name(name.removesuffix(".weight")) + ".weight"
                if weights.ndim == 1:
                    writer.add_tensor(own_name, weights)
                    continue
                if name.endswith(("q_proj.weight", "k_proj.weight")):
                    # llama.cpp rotates neighbouring rows of a head, and transformers rows half a head apart.
                    halves = weights.reshape(-1, 2, head_size(config) // 2, weights.shape[1])
                    weights = halves.transpose(0, 2, 1, 3).reshape(weights.shape)
                writer.add_tensor(own_name, gguf.quants.quantize(weights, QUANTISED), raw_dtype=QUANTISED)


def main() -> None:
    folder, output = map(Path, sys.argv[1:])
    config = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(output, "smollm3", use_temp_file=True)
    describe(writer, config)
    add_vocabulary(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
