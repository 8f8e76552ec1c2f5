"""SmolLM2 as GGUF files, and Debian's llama.cpp on s390x and in the twin image."""

import json
import sys
from functools import cache
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np

from benchmarks.harness import hub_model
from endian.qemu.container import Container, Launch
from endian.qemu.debian.suites import GUEST, host_architecture
from endian.qemu.images import ensure_image
from endian.settings import load_settings

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
Kind = gguf.GGMLQuantizationType


@cache
def container(big: bool) -> Container:
    settings = load_settings()
    architecture = GUEST if big else host_architecture()
    packages = ["llama.cpp-tools", "llama.cpp-tools-extra"]
    return Container(ensure_image(settings, packages, architecture=architecture), settings)


def tool(*command: object, folder: Path, big: bool = False) -> str:
    """Run one of llama.cpp's programs on files in `folder`. Returns its output."""
    done = container(big).capture(Launch(list(map(str, command)), binds=[folder]))
    out, log = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
    if done.returncode:
        sys.exit(f"{command[0]} exited with {done.returncode}:\n{log[-2000:]}")
    return out


def smollm(folder: Path, kind: str) -> Path:
    """The model as llama-quantize's type `kind`. A file that `folder` already has is kept."""
    path = folder / f"{kind}.gguf"
    if kind == "BF16" and not path.exists():
        write_smollm(path, Kind.BF16)
    elif not path.exists():
        tool("llama-quantize", smollm(folder, "BF16"), path, kind, 1, folder=folder)
    return path


def write_smollm(path: Path, kind: Kind, order: gguf.GGUFEndian = gguf.GGUFEndian.LITTLE) -> Path:
    """Write the model with the gguf package alone, as llama.cpp's converter does."""
    config = json.loads(hub_model(SMOLLM, "config.json").read_bytes())
    writer = gguf.GGUFWriter(path, "llama", endianess=order)
    _add_architecture(writer, config)
    _add_tokenizer(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for key, weights in _weights().items():
        if count := heads.get(key.split(".")[-2]):  # llama.cpp rotates neighbours, not halves.
            halves = weights.reshape(count, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        name = names.get_name(key, try_suffixes=(".weight",))
        if weights.ndim == 1:
            writer.add_tensor(name, weights.astype(np.float32))
        else:
            writer.add_tensor(name, gguf.quantize(weights.astype(np.float32), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _weights() -> dict[str, np.ndarray]:
    from safetensors import deserialize

    stored = deserialize(hub_model(SMOLLM, "model.safetensors").read_bytes())
    return {
        key: np.frombuffer(tensor["data"], ml_dtypes.bfloat16).reshape(tensor["shape"])
        for key, tensor in sorted(stored)
    }


def _add_architecture(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: dict) -> None:
    tokenizer = json.loads(hub_model(SMOLLM, "tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if each in special else kinds.NORMAL for each in tokens])
    writer.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
