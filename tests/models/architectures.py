"""Small networks that use Paddle as real transformers and style-transfer nets do."""

import paddle
import paddle.nn.functional as F
from paddle import nn


class ShiftedWindowBlock(nn.Layer):
    def __init__(self, width, shift, heads=2, window=4):
        super().__init__()
        self.shift, self.heads, self.window = shift, heads, window
        self.norm, self.mix, self.out = nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
        self.offsets = self.create_parameter([(2 * window - 1) ** 2, heads])
        cells = paddle.stack(paddle.meshgrid(paddle.arange(window), paddle.arange(window))).flatten(1)
        apart = cells[:, :, None] - cells[:, None, :] + window - 1
        self.register_buffer("offset_index", apart[0] * (2 * window - 1) + apart[1])

    def windows(self, x):
        _, height, width, channels = x.shape
        x = x.reshape([-1, height // self.window, self.window, width // self.window, self.window, channels])
        return x.transpose([0, 1, 3, 2, 4, 5]).reshape([-1, self.window**2, channels])

    def seam_mask(self, height, width):
        regions = paddle.zeros([1, height, width, 1])
        regions[:, -self.shift :] = 1
        regions[:, :, -self.shift :] += 2
        regions = self.windows(regions)
        return (regions != regions.transpose([0, 2, 1])).astype("float32") * -100

    def forward(self, x):
        _, height, width, channels = x.shape
        cells = self.window**2
        y = self.windows(paddle.roll(self.norm(x), [-self.shift] * 2, [1, 2]))
        q, k, v = self.mix(y).reshape([0, cells, 3, self.heads, -1]).transpose([2, 0, 3, 1, 4]).unbind()
        bias = self.offsets[self.offset_index.flatten()].reshape([cells, cells, -1]).transpose([2, 0, 1])
        scores = q @ k.transpose([0, 1, 3, 2]) * 0.25 + bias
        if self.shift:
            mask = self.seam_mask(height, width)
            scores = scores.reshape([-1, mask.shape[0], self.heads, cells, cells]) + mask[None, :, None]
        y = (F.softmax(scores.reshape([-1, self.heads, cells, cells])) @ v).transpose([0, 2, 1, 3]).flatten(2)
        y = self.out(y).reshape([-1, height // self.window, width // self.window, self.window, self.window, channels])
        y = y.transpose([0, 1, 3, 2, 4, 5]).reshape([-1, height, width, channels])
        x = x + paddle.roll(y, [self.shift] * 2, [1, 2])
        return x + self.feed(x)


class ShiftedWindowTransformer(nn.Layer):
    def __init__(self):
        super().__init__()
        self.patches, self.head = nn.Conv2D(3, 16, 4, 4), nn.Linear(64, 10)
        self.blocks = nn.Sequential(ShiftedWindowBlock(16, 0), ShiftedWindowBlock(16, 2))

    def forward(self, x):
        x = self.blocks(self.patches(x).transpose([0, 2, 3, 1]))
        merged = paddle.concat([x[:, row::2, column::2] for row in (0, 1) for column in (0, 1)], -1)
        return self.head(merged.mean([1, 2]))


class RotaryDecoder(nn.Layer):
    """Grouped queries, RMS norm, a gated feed-forward layer and tied embeddings."""

    def __init__(self, width=32):
        super().__init__()
        self.tokens = nn.Embedding(50, width)
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, width)
        self.gate, self.down = nn.Linear(width, 4 * width), nn.Linear(2 * width, width)

    @staticmethod
    def norm(x):
        return x * paddle.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6)

    @staticmethod
    def rotate(x):
        rates = 1 / 10000 ** (paddle.arange(0, 8, 2, dtype="float32") / 8)
        angles = paddle.einsum("i,j->ij", paddle.arange(x.shape[2], dtype="float32"), rates).tile([1, 2])
        return x * angles.cos() + paddle.concat([-x[..., 4:], x[..., :4]], -1) * angles.sin()

    def forward(self, ids):
        x = self.tokens(ids)
        q, both = (f(self.norm(x)).reshape([0, 0, 4, 8]).transpose([0, 2, 1, 3]) for f in (self.query, self.key_value))
        k, v = (part.repeat_interleave(2, axis=1) for part in both.chunk(2, axis=1))
        scores = paddle.matmul(self.rotate(q), self.rotate(k), transpose_y=True) / 8**0.5
        future = paddle.triu(paddle.ones([ids.shape[1], ids.shape[1]]), 1).astype("bool")
        x = x + (F.softmax(scores.masked_fill(future, float("-inf"))) @ v).transpose([0, 2, 1, 3]).flatten(2)
        gate, value = self.gate(self.norm(x)).chunk(2, axis=-1)
        return paddle.matmul(self.norm(x + self.down(F.silu(gate) * value)), self.tokens.weight, transpose_y=True)


class StyleTransfer(nn.Layer):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(self.stage(3, 8, 9), self.stage(8, 16, 3, 2))
        self.residual = self.stage(16, 16, 3)
        self.up = nn.Sequential(nn.Upsample(scale_factor=2), self.stage(16, 8, 3), nn.Conv2DTranspose(8, 3, 3, 1, 1))

    @staticmethod
    def stage(inputs, outputs, kernel, stride=1):
        conv = nn.Conv2D(inputs, outputs, kernel, stride)
        return nn.Sequential(nn.Pad2D(kernel // 2, "reflect"), conv, nn.InstanceNorm2D(outputs), nn.ReLU())

    def forward(self, x):
        x = self.down(x)
        return (self.up(x + self.residual(x)).tanh() * 150 + 127.5).clip(0, 255)


class Recurrent(nn.Layer):
    """A cell in a Python loop over a length that is unknown when saving."""

    def __init__(self):
        super().__init__()
        self.front, self.cell = nn.Conv1D(6, 8, 3, padding=1, data_format="NLC"), nn.GRUCell(8, 8)

    def forward(self, x):
        x = self.front(x)
        state, steps = paddle.zeros([x.shape[0], 8]), []
        for step in range(x.shape[1]):
            _, state = self.cell(x[:, step], state)
            steps.append(state)
        return paddle.stack(steps, 1)
