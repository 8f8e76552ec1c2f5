"""safetensors files, written with no code of endian's."""

import json

import numpy as np


def framed(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def safetensors_bytes(tensors, metadata=None):
    """`tensors` maps a name to a dtype, a shape and bytes."""
    header, body = {"__metadata__": metadata} if metadata else {}, b""
    for name, (dtype, shape, data) in tensors.items():
        offsets = [len(body), len(body) + len(data)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        body += data
    return framed(header, body)


def weights(seed, mark="<"):
    values = np.random.default_rng(seed).normal(0, 0.05, 256)
    return "F32", [4, 64], values.astype(f"{mark}f4").tobytes()


def sharded(mark="<"):
    """A model's files by name. `mark` is the order of the tensor "b"."""
    shards = {
        "model-00001-of-00002.safetensors": {"a": weights(0)},
        "model-00002-of-00002.safetensors": {"b": weights(1, mark), "c": weights(2)},
    }
    folders = {name: shard for shard, tensors in shards.items() for name in tensors}
    index = {"metadata": {"total_size": 3072}, "weight_map": folders}
    files = {name: safetensors_bytes(tensors, {"format": "pt"}) for name, tensors in shards.items()}
    return files | {"model.safetensors.index.json": json.dumps(index).encode()}


def write_cached(repository, files):
    """Lay `files` out as the Hugging Face cache does, and return the snapshot's folder."""
    for folder in "blobs", "refs", "snapshots/0ld", "snapshots/abc/1_Pooling":
        (repository / folder).mkdir(parents=True)
    (repository / "refs" / "main").write_text("abc")
    for number, (name, content) in enumerate(files.items()):
        (repository / "blobs" / str(number)).write_bytes(content)
        link = repository / "snapshots" / "abc" / name
        link.symlink_to(f"{'../' * name.count('/')}../../blobs/{number}")
    return repository / "snapshots" / "abc"


def share_blobs(cache, links):
    """Move the files behind `links` to the store in which huggingface_hub 2 keeps Xet downloads."""
    for number, link in enumerate(links):
        blob, name = link.resolve(), f"blobs/{number:02}/{number:02}{'f' * 62}"
        (cache / name).parent.mkdir(parents=True)
        blob.rename(cache / name)
        blob.symlink_to(f"../../{name}")
    (cache / "blobs" / ".huggingface-shared-blobs").write_text("1\n")
