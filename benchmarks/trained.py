"""Writes three trained models, each with real samples to tune on and others to check with.

    python -m benchmarks.trained FOLDER

It needs torch, transformers and scikit-image, and downloads the models from Hugging Face.
"""

import argparse
import shutil
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import skimage
import torch
import transformers
from huggingface_hub import hf_hub_download

from poolsmith.runtime.sessions import Feed

SAMPLES, UNSEEN = 64, 100
TOKENS, PIXELS = 128, 224
MINILM = "Xenova/all-MiniLM-L6-v2"
PHOTOS = (
    *("astronaut", "brick", "camera", "chelsea", "coffee", "coins", "grass"),
    *("hubble_deep_field", "immunohistochemistry", "retina", "rocket"),
)
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def texts() -> Iterator[Feed]:
    """Paragraphs of Python's language reference."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    paragraphs = {" ".join(p.split()) for topic in topics.values() for p in topic.split("\n\n")}
    for text in np.random.default_rng(0).permutation(sorted(p for p in paragraphs if len(p) > 200)):
        tokens = tokenizer([str(text)], padding="max_length", truncation=True, max_length=TOKENS)
        yield {name: np.array(ids, np.int64) for name, ids in tokens.items()}


def photos() -> Iterator[Feed]:
    """Random crops of the photographs that scikit-image ships."""
    rng = np.random.default_rng(0)
    for photo in cycle(np.atleast_3d(getattr(skimage.data, name)()) for name in PHOTOS):
        side = int(min(photo.shape[:2]) * rng.uniform(0.5, 1))
        top, left = (rng.integers(size - side + 1) for size in photo.shape[:2])
        crop = skimage.transform.resize(photo[top : top + side, left : left + side], (PIXELS,) * 2)
        pixels = (crop - IMAGENET_MEAN) / IMAGENET_DEVIATION
        yield {"pixel_values": pixels.transpose(2, 0, 1)[None].astype(np.float32)}


def export(network: torch.nn.Module, outputs: list[str], path: Path) -> None:
    example = torch.zeros(1, 3, PIXELS, PIXELS)
    names = {"input_names": ["pixel_values"], "output_names": outputs}
    torch.onnx.export(network.eval(), (example,), path, external_data=False, **names)


def write_samples(model: Path, feeds: Iterable[Feed]) -> None:
    for suffix, count in ((".samples", SAMPLES), (".unseen", UNSEEN)):
        (folder := model.with_suffix(suffix)).mkdir(exist_ok=True)
        for index, feed in enumerate(islice(feeds, count)):
            np.savez(folder / f"{index:03}.npz", allow_pickle=False, **feed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    (folder := parser.parse_args().folder).mkdir(exist_ok=True)

    resnet = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    export(resnet, ["logits"], folder / "resnet50.onnx")
    write_samples(folder / "resnet50.onnx", photos())

    dino = transformers.Dinov2Model.from_pretrained("facebook/dinov2-small")
    export(dino, ["last_hidden_state", "pooler_output"], folder / "dinov2_small.onnx")
    write_samples(folder / "dinov2_small.onnx", photos())

    shutil.copyfile(hf_hub_download(MINILM, "onnx/model.onnx"), folder / "minilm.onnx")
    write_samples(folder / "minilm.onnx", texts())


if __name__ == "__main__":
    main()
