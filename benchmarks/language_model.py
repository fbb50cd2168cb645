"""Compare p2o's files of a trained language model with hand-built ones: perplexity, size, and tokens a second.

Needs paddlepaddle, onnxruntime, onnx-ir, sympy, huggingface_hub, safetensors and tokenizers. Downloads 270 MB, and
writes 2.2 GB into the folder, where a later run finds the Paddle model and the hand-built files again.
"""

import argparse
import functools
import logging
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import decoder_files
import numpy as np
import onnx
import p2o
from decoder_files import HEAD, SIZES
from timing import Feeds, Run, fastest_seconds, in_onnxruntime

OPTIONS: dict[str, dict[str, Any]] = {
    "p2o": {},
    "p2o --int8-weights": {"int8_weights": True},
    "p2o --int4-weights": {"int4_weights": True},
}
CACHED = (32, 1000)
TOKENS_OF_EACH_TOPIC = 400


def make_files(folder: Path) -> dict[str, Path]:
    files = {"by hand": folder / "by-hand.onnx", "by hand, 4 bits": folder / "by-hand-int4.onnx"}
    if not files["by hand, 4 bits"].exists():
        decoder_files.save_paddle_model(folder / "model")
        model = decoder_files.built_by_hand()
        onnx.save(model, files["by hand"])
        onnx.save(decoder_files.in_4_bits(model), files["by hand, 4 bits"])
    for label, options in OPTIONS.items():
        files[label] = folder / f"{label.replace(' -', '')}.onnx"
        p2o.convert(folder / "model.json", files[label], **options)
    return files


def feeds_for(tokens: list[int], cached: int) -> Feeds:
    cache = np.random.default_rng(0).standard_normal((2 * SIZES["layers"], 1, SIZES["groups"], cached, HEAD), "float32")
    names = (f"past.{layer}.{kind}" for layer in range(SIZES["layers"]) for kind in ("key", "value"))
    places = np.arange(cached + len(tokens))[None]
    given = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones_like(places),
        "position_ids": places[:, cached:],
    }
    return given | dict(zip(names, cache, strict=True))


def without_positions(run: Run, feeds: Feeds) -> list[Any]:
    return run({name: array for name, array in feeds.items() if name != "position_ids"})


def perplexity(run: Run) -> float:
    """On two sections of Python's language reference."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(decoder_files.downloaded("tokenizer.json")))
    surprises = []
    for topic in ("objects", "exceptions"):
        tokens = tokenizer.encode(" ".join(topics[topic].split())).ids[:TOKENS_OF_EACH_TOPIC]
        logits = run(feeds_for(tokens[:-1], cached=0))[0][0]
        for row, token in zip(logits, tokens[1:], strict=True):
            surprises.append(np.log(np.exp(row - row[token], dtype="float64").sum()))
    return float(np.exp(np.mean(surprises)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=5, help="how long to time each length of the cache")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    files = make_files(arguments.folder)
    runs = {label: in_onnxruntime(path) for label, path in files.items()}
    runs |= {label: functools.partial(without_positions, runs[label]) for label in runs.keys() - OPTIONS}
    times = [fastest_seconds(runs, feeds_for([1], cached), arguments.seconds) for cached in CACHED]
    print(f"| File | Perplexity | Size | Tokens a second, after {CACHED[0]} | After {CACHED[1]:,} |")
    print("| --- " * 5 + "|")
    for label, path in files.items():
        speeds = " | ".join(f"{1 / seconds[label]:.0f}" for seconds in times)
        print(f"| {label} | {perplexity(runs[label]):.2f} | {path.stat().st_size / 1e6:.0f} MB | {speeds} |")


if __name__ == "__main__":
    main()
