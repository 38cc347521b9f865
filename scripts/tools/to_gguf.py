"""Downloads a small Llama model and writes it in llama.cpp's format: to_gguf.py NAME COMMIT FILE.

llama.cpp's own converter needs PyTorch, which is ten times the size of the model.
"""

import json
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download


def add_shape(writer: gguf.GGUFWriter, config: dict[str, int]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    kind = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [kind.CONTROL if token in special else kind.NORMAL for token in tokens]
    )
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer: gguf.GGUFWriter, config: dict[str, int], file: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {
        "q_proj": config["num_attention_heads"],
        "k_proj": config["num_key_value_heads"],
    }
    kind = gguf.GGMLQuantizationType
    with gguf.utility.SafetensorsLocal(file) as tensors:
        for name, tensor in tensors.items():
            weights = gguf.dequantize(tensor.mmap_bytes(), kind.BF16)
            weights = weights.reshape(tensor.shape)
            if count := heads.get(name.split(".")[-2]):
                # llama.cpp rotates neighbouring rows, and the original rotates halves.
                halves = weights.reshape(count, 2, -1, weights.shape[1])
                weights = np.swapaxes(halves, 1, 2).reshape(weights.shape)
            stored = kind.Q8_0 if weights.ndim == 2 else kind.F32
            renamed = names.get_name(name, try_suffixes=[".weight"])
            if renamed is None:
                sys.exit(f"A Llama model has no tensor named {name}")
            writer.add_tensor(renamed, gguf.quantize(weights, stored), raw_dtype=stored)


def main() -> None:
    name, commit, output = sys.argv[1:]
    with tempfile.TemporaryDirectory() as download:
        wanted = ["config.json", "model.safetensors", "tokenizer*.json"]
        snapshot_download(
            name, revision=commit, allow_patterns=wanted, local_dir=download
        )
        folder = Path(download)
        config = json.loads((folder / "config.json").read_bytes())
        writer = gguf.GGUFWriter(output, "llama")
        add_shape(writer, config)
        add_tokenizer(writer, folder)
        add_weights(writer, config, folder / "model.safetensors")
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


if __name__ == "__main__":
    main()
