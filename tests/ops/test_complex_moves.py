"""The ops that only make or move elements, on complex tensors."""

import numpy as np
import paddle
import paddle.nn.functional as F
from support.cases import case, fixed, floats, table

A = fixed(floats(3, 4, 2), -1)
B = fixed(floats(3, 4, 2, seed=1), -1)


def of_complex(*functions, **options):
    def apply(a, b):
        results = [function(paddle.as_complex(a * 1), paddle.as_complex(b)) for function in functions]
        results.append(a + b)  # Paddle saves no program that leaves an input unused
        return [paddle.as_real(one) if paddle.is_complex(one) else one for one in paddle.utils.flatten(results)]

    return case(apply, A, B, **options)


def indices(*values):
    return paddle.assign(np.int64(values))


def spectral_layer(a, b):
    modes = paddle.zeros([paddle.shape(a)[0], 6], "complex64")
    modes = paddle.static.setitem(modes, (slice(None), slice(0, 2)), a[:, :2] * b[:, :2])
    return paddle.static.setitem(modes, (slice(None), slice(-2, None)), a[:, -2:])


test_complex_elements = table(
    made=of_complex(
        lambda a, _: a + paddle.ones([3, 4], "complex64"),
        lambda a, _: [paddle.zeros_like(a), paddle.full_like(a, 2.5), paddle.ones_like(a, dtype="float32")],
        lambda a, _: paddle.ones_like(a.real(), dtype="complex128"),
        lambda a, _: a * paddle.assign(np.complex64([1 + 2j, 3j, -1, 0])),
        lambda a, _: paddle.eye(3, dtype="complex64") @ a,
    ),
    assigned=of_complex(
        spectral_layer,
        lambda a, _: paddle.static.setitem(a, (slice(None), 1), 1 + 2j),
        lambda a, b: paddle.static.setitem(a, (slice(None), slice(None, None, 2)), b[0, :2]),
    ),
    scattered=of_complex(
        lambda a, b: paddle.index_put(a, [indices(2, 0)], b[:2]),
        lambda a, b: paddle.where(a.real() > 0, a, b),
        lambda a, b: a.masked_fill(b.real() > 0, 2.0),
    ),
    padded=of_complex(
        lambda a, _: F.pad(a, [1, 0, 2, 1], value=1.5),
        lambda a, _: F.pad(a[None], [2, 1], value=-2.0, data_format="NCL"),
        lambda a, _: F.pad(a[None], [2, 1], "reflect", data_format="NCL"),
    ),
    diagonals=of_complex(
        lambda a, _: [a.tril(), a.triu(1), a.diagonal(1), a.trace(), paddle.diag(a[0], padding_value=3)]
    ),
    gathered=of_complex(
        lambda a, _: paddle.index_sample(a, indices([0, 3], [1, 1], [2, 0])),
        lambda a, b: [paddle.broadcast_tensors([a[:1], b[:, :1]]), paddle.meshgrid(a[0], b[:, 0])],
        lambda a, b: paddle.add_n([a, b, a]),
    ),
    products=of_complex(
        lambda a, b: [paddle.einsum("ij,kj->ik", a, b), paddle.einsum("ij->j", a), paddle.dot(a, b), paddle.kron(a, b)],
        lambda a, _: a.square(),
    ),
)
