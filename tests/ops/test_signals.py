"""Frames, Fourier transforms and complex numbers."""

import numpy as np
import paddle
from paddle import _C_ops, fft, signal
from support.cases import case, fixed, floats, ints, table

test_frames = table(
    last=case(lambda x: signal.frame(x, 4, 3), floats(2, 3, 14), more=[(floats(1, 1, 4),)]),
    first=case(lambda x: signal.frame(x, 4, 3, axis=0), floats(14, 2, 3)),
    vector=case(lambda x: [signal.frame(x, 2, 5, axis) for axis in (0, -1)], ints(13)),
    add_last=case(lambda x: signal.overlap_add(x, 3), floats(2, 3, 7, 4), more=[(floats(1, 1, 3, 1),)]),
    add_first=case(lambda x: signal.overlap_add(x, 2, axis=0), floats(4, 6, 2, 3)),
    add_matrix=case(lambda x: [signal.overlap_add(x, 3, axis) for axis in (0, -1)], ints(3, 4)),
)


def real(function, *inputs, **options):
    """A case whose complex result is returned as pairs."""
    return case(lambda *given: paddle.as_real(function(*given)), *inputs, **options)


def pairs(*shape, seed=0):
    return fixed(floats(*shape, 2, seed=seed), -1)


def of_complex(function, *inputs, **options):
    def apply(*given):
        results = paddle.utils.flatten(function(*map(paddle.as_complex, given)))
        return [paddle.as_real(one) if paddle.is_complex(one) else one for one in results]

    return case(apply, *inputs, **options)


SIGNAL = fixed(floats(2, 70), 1)
WINDOW = fixed(floats(16, low=0.5, high=1))

test_fourier = table(
    rfft=real(fft.rfft, floats(2, 16), more=[(floats(1, 7),), (floats(3, 400),)], op="fft_r2c"),
    rfft_odd=real(lambda x: fft.rfft(x, axis=0, norm="ortho"), floats(7, 2, 3)),
    rfft_long=real(fft.rfft, floats(2, 2048)),
    rfft_long_uneven=real(lambda x: fft.rfft(x, norm="forward"), floats(1200)),
    rfft_float64=real(fft.rfft, floats(2, 6, dtype="float64")),
    rfft2=real(fft.rfft2, floats(2, 5, 6)),
    fft_of_real=real(lambda x: fft.fftn(x, axes=[2, 0]), floats(4, 2, 5)),
    ihfft=real(fft.ihfft, floats(2, 9)),
    fft=of_complex(fft.fft, pairs(2, 6), op="fft_c2c"),
    ifft2=of_complex(lambda z: [fft.ifft2(z, norm=norm) for norm in ("backward", "ortho", "forward")], pairs(3, 4)),
    irfft=of_complex(fft.irfft, pairs(2, 5), op="fft_c2r"),
    irfft_odd=of_complex(lambda z: fft.irfft(z, 9, axis=0), fixed(floats(5, 3, 2), 0, 2)),
    irfft2=of_complex(lambda z: fft.irfft2(z, norm="ortho"), pairs(2, 3, 4)),
    hfft=of_complex(fft.hfft, pairs(2, 5)),
    stft=case(lambda x: signal.stft(x, 16, 4, win_length=12).abs(), SIGNAL),
    stft_op=real(lambda x, window: _C_ops.stft(x, window, 16, 5, True, True), SIGNAL, WINDOW, op="stft"),
    istft=of_complex(lambda z: signal.istft(z, 16, 4), pairs(2, 9, 6), dynamic=False),
)

A, B = pairs(3, 4), pairs(3, 4, seed=1)
EDGES = [-2.0, -0.0, 0.0, 3.0]

test_complex = table(
    built=real(paddle.complex, floats(3, 1), floats(4)),
    parts=of_complex(lambda z: [z.real(), z.imag(), z.conj(), z.abs(), z.angle(), z.exp()], A),
    angle_on_the_axes=of_complex(paddle.angle, fixed(np.float32([[a, b] for a in EDGES for b in EDGES]), -1)),
    of_real=case(lambda x: [paddle.angle(x), paddle.conj(x)], np.float32(EDGES)),
    arithmetic=of_complex(lambda a, b: [a + b, a - b, a * b, a / b, a * 2 + 1], A, pairs(4, seed=1)),
    with_real=of_complex(lambda a, b: [a * b.real(), b.imag() + a, a / b.abs()], A, B),
    matmul=of_complex(lambda a, b: paddle.matmul(a, b, transpose_y=True), A, B),
    cast=of_complex(lambda z: [z.astype("complex128"), z.astype("float32"), z.imag().astype("complex64")], A),
    rearranged=of_complex(lambda z: [z.transpose([1, 0]), z.reshape([2, -1]), z[1:, -1], z.unsqueeze(-1)], A),
    joined=of_complex(lambda a, b: [paddle.concat([a, b], -1), paddle.stack([a, b], -1)], A, B),
    summed=of_complex(lambda z: [z.sum(-1), z.mean(0), z.roll(1, -1)], A),
    returned=case(fft.rfft, floats(4), refused="an output is complex"),
)
