"""A decoder of Llama's design with a cache of keys and values, in plain ops. Its layers bear a checkpoint's names."""

# mypy: allow-subclassing-any
from typing import Any, NamedTuple

import paddle
from paddle import Tensor, nn
from paddle.static import InputSpec


class Sizes(NamedTuple):
    words: int
    width: int
    hidden: int
    heads: int
    groups: int  # the heads of keys and values
    layers: int
    rotary_base: float = 1e4

    @property
    def head(self) -> int:
        return self.width // self.heads

    @property
    def cache_names(self) -> list[str]:
        return [f"past.{layer}.{kind}" for layer in range(self.layers) for kind in ("key", "value")]

    def inputs(self) -> list[Any]:
        tokens = [InputSpec([None, None], "int64", name) for name in ("input_ids", "attention_mask", "position_ids")]
        return [
            *tokens,
            [InputSpec([None, self.groups, None, self.head], "float32", name) for name in self.cache_names],
        ]


class RmsNorm(nn.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = self.create_parameter([width], default_initializer=nn.initializer.Constant(1))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * (x * paddle.rsqrt((x * x).mean(-1, keepdim=True) + 1e-5))


def rotated(x: Tensor, angles: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return x * angles.cos() + paddle.concat([-high, low], -1) * angles.sin()


class Block(nn.Layer):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.input_layernorm = RmsNorm(sizes.width)
        self.q_proj = nn.Linear(sizes.width, sizes.width, bias_attr=False)
        self.k_proj = nn.Linear(sizes.width, sizes.groups * sizes.head, bias_attr=False)
        self.v_proj = nn.Linear(sizes.width, sizes.groups * sizes.head, bias_attr=False)
        self.o_proj = nn.Linear(sizes.width, sizes.width, bias_attr=False)
        self.post_attention_layernorm = RmsNorm(sizes.width)
        self.gate_proj = nn.Linear(sizes.width, sizes.hidden, bias_attr=False)
        self.up_proj = nn.Linear(sizes.width, sizes.hidden, bias_attr=False)
        self.down_proj = nn.Linear(sizes.hidden, sizes.width, bias_attr=False)

    def in_heads(self, x: Tensor) -> Tensor:
        return x.reshape([0, 0, x.shape[-1] // self.sizes.head, self.sizes.head]).transpose([0, 2, 1, 3])

    def forward(self, x: Tensor, angles: Tensor, mask: Tensor, keys: Tensor, values: Tensor) -> list[Tensor]:
        normalized = self.input_layernorm(x)
        queries = rotated(self.in_heads(self.q_proj(normalized)), angles)
        keys = paddle.concat([keys, rotated(self.in_heads(self.k_proj(normalized)), angles)], 2)
        values = paddle.concat([values, self.in_heads(self.v_proj(normalized))], 2)
        copies = self.sizes.heads // self.sizes.groups
        logits = paddle.matmul(queries * self.sizes.head**-0.5, keys.repeat_interleave(copies, 1), transpose_y=True)
        mixed = nn.functional.softmax(logits + mask) @ values.repeat_interleave(copies, 1)
        x = x + self.o_proj(mixed.transpose([0, 2, 1, 3]).flatten(2))
        normalized = self.post_attention_layernorm(x)
        x = x + self.down_proj(nn.functional.silu(self.gate_proj(normalized)) * self.up_proj(normalized))
        return [x, keys, values]


class Decoder(nn.Layer):
    """Tokens and a cache to the scores of each next token, and the longer cache."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.sizes = sizes
        self.embed_tokens = nn.Embedding(sizes.words, sizes.width)
        self.layers = nn.LayerList([Block(sizes) for _ in range(sizes.layers)])
        self.norm = RmsNorm(sizes.width)

    def forward(self, tokens: Tensor, is_real: Tensor, positions: Tensor, past: list[Tensor]) -> list[Tensor]:
        frequencies = self.sizes.rotary_base ** (paddle.arange(0, self.sizes.head, 2, "float32") / -self.sizes.head)
        angles = positions.astype("float32").unsqueeze([1, 3]) * frequencies
        angles = paddle.concat([angles, angles], -1)
        total = paddle.shape(is_real)[1]
        places = paddle.arange(total).astype("float32")
        causal = (places <= places[total - paddle.shape(tokens)[1] :].unsqueeze(1)).astype("float32")
        mask = (1 - causal * is_real.astype("float32").unsqueeze([1, 2])) * -1e9
        x = self.embed_tokens(tokens)
        present = []
        for at, block in enumerate(self.layers):
            x, keys, values = block(x, angles, mask, past[2 * at], past[2 * at + 1])
            present += [keys, values]
        return [paddle.matmul(self.norm(x), self.embed_tokens.weight, transpose_y=True), *present]
