"""Frames, Fourier transforms and complex numbers. A complex value stays inside its step."""

from ..recipe import SUMMING, WIDE_FLOATS, WITH_AXES, on

COMPLEX = "paddle.complex({x}, {same(x)})"
NORM = "norm={text('backward', 'ortho', 'forward')}"

RECIPES = on(
    WIDE_FLOATS,
    "paddle.signal.frame({x}, {whole(1, least(x.shape[-1]))}, {whole(1, 3)})",
    "paddle.signal.overlap_add({x}, {whole(1, 3)})",
    f"paddle.as_real(paddle.fft.rfft({{x}}, axis={{axis(x)}}, {NORM}))",
    f"paddle.as_real(paddle.fft.$(fft|ifft)({COMPLEX}, axis={{axis(x)}}, {NORM}))",
    f"paddle.fft.irfft({COMPLEX}, {NORM})",
    "paddle.as_real(C.stft({x}.reshape([1, -1]).tile([1, 4]), {weight(4, style='positive')}, 4, 3, False, True))",
    f"({COMPLEX} $(*|+) {COMPLEX}.conj()).$(real|imag|abs)()",
    f"paddle.as_real(written({COMPLEX}, S[..., :1], {COMPLEX}[..., -1:]))",
    f"paddle.as_real(paddle.where({{x}} > 0, {COMPLEX}, paddle.$(zeros|ones)_like({COMPLEX})))",
    f"paddle.as_real(F.pad({COMPLEX}, {{wholes(2 * x.rank, 0, 2)}}, value={{number()}}))",
    "paddle.as_complex(paddle.stack([{x}, {same(x)}], -1)).angle()",
    rank=WITH_AXES,
    rounding=SUMMING,
    weight=0.25,
)
