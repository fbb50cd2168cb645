"""Make the tiny models in this folder with Paddle. Their weights are seeded, not trained.

python models/make_models.py [FOLDER]
"""

# mypy: allow-subclassing-any
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import paddle
from decoder import Decoder, Sizes
from paddle import nn
from paddle.static import InputSpec


class Classifier(nn.Layer):
    """A batch of 32x32 images to 10 probabilities each."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2D(3, 16, 3, padding=1),
            nn.BatchNorm2D(16),
            nn.ReLU(),
            nn.MaxPool2D(2),
            nn.Conv2D(16, 32, 3, padding=1),
            nn.Hardswish(),
            nn.AdaptiveAvgPool2D(1),
        )
        self.head = nn.Linear(32, 10)

    def forward(self, image: paddle.Tensor) -> paddle.Tensor:
        return nn.functional.softmax(self.head(self.features(image).flatten(1)))


class Segmenter(nn.Layer):
    """Images of any size to the scores of 4 classes at each pixel, and each pixel's label."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.Sequential(
            nn.Conv2D(3, 8, 3, padding=1),
            nn.BatchNorm2D(8),
            nn.ReLU(),
            nn.MaxPool2D(2, ceil_mode=True),
            nn.Conv2D(8, 16, 3, padding=1),
            nn.LeakyReLU(),
            nn.AvgPool2D(3, stride=2, padding=1),
        )
        self.up = nn.Sequential(
            nn.Conv2DTranspose(16, 8, 3, stride=2, padding=1, output_padding=1),
            nn.ReLU(),
            nn.Conv2DTranspose(8, 4, 2, stride=2),
        )

    def forward(self, image: paddle.Tensor) -> tuple[paddle.Tensor, paddle.Tensor]:
        scores = self.up(self.down(image))
        return scores, scores.argmax(axis=1)


class Tagger(nn.Layer):
    """Sequences of any length, from a vocabulary of 50, to the scores of 5 tags for each token."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(50, 16)
        self.norm = nn.LayerNorm(16)
        self.head = nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 5))

    def forward(self, tokens: paddle.Tensor) -> paddle.Tensor:
        words = self.embedding(tokens)
        attention = nn.functional.softmax(paddle.matmul(words, words, transpose_y=True))
        return self.head(self.norm(words + paddle.matmul(attention, words)))


TINY = Sizes(words=64, width=32, hidden=32, heads=4, groups=2, layers=2)
MODELS: dict[str, tuple[Callable[[], nn.Layer], list[Any]]] = {
    "tiny_classifier": (Classifier, [InputSpec([None, 3, 32, 32], "float32", "image")]),
    "tiny_segmenter": (Segmenter, [InputSpec([None, 3, None, None], "float32", "image")]),
    "tiny_tagger": (Tagger, [InputSpec([None, None], "int64", "tokens")]),
    "tiny_decoder": (lambda: Decoder(TINY), TINY.inputs()),
}


def main(folder: Path) -> None:
    for name, (build, spec) in MODELS.items():
        paddle.seed(0)
        with paddle.utils.unique_name.guard():
            layer: nn.Layer = build()
        # Fresh biases and batch norms are all zeros and ones, which would hide a mistake in them.
        for vector in (weight for weight in layer.parameters() if weight.ndim == 1):
            vector.set_value(vector + paddle.uniform(vector.shape, min=-0.3, max=0.3))
        layer.eval()
        paddle.jit.save(layer, str(folder / name / "model"), input_spec=spec)
        (folder / name / "model.pdiparams.info").unlink(missing_ok=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
