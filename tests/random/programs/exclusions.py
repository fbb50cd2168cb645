"""The unusual operands that some steps are not tried on, each with its reason."""

import re
from enum import Flag, auto
from functools import lru_cache

import numpy as np


class Oddity(Flag):
    NONE = 0
    EMPTY = auto()
    HOLLOW = auto()  # empty on another axis than the first
    HUGE = auto()  # a finite number whose square overflows, or soon will
    INFINITE = auto()
    UNBOUNDED = auto()  # infinite upwards
    NAN = auto()


EMPTY, HOLLOW, HUGE, INFINITE, UNBOUNDED, NAN = Oddity
NOT_FINITE = INFINITE | NAN
EXTREME = HUGE | NOT_FINITE
HUGE_FROM = {"float16": 100, "float32": 1e12, "float64": 1e100}

LAYERS = r"conv\d|linear|@|mm\(|matmul|einsum|_dot|recurrent"

# A pattern for the step's code, the operands, and why Paddle has no one answer for them.
NO_ONE_ANSWER = [
    (
        r"\bsqrt|'fro'|C\.norm",
        INFINITE,
        "its vector kernel gives NaN for the root of infinity, and its scalar one infinity",
    ),
    (r"pow\(|\*\*", INFINITE, "its vector kernel drops the sign of a power of -inf, and its scalar one does not"),
    (r"softmax|cross_entropy\(", NAN | UNBOUNDED, "its vector kernel gives equal shares, and its scalar one NaN"),
    (
        r"max_pool|roi_pool|maxout|(norm|dist)\(.*inf",
        NAN,
        "whether a NaN wins a maximum depends on its place",
    ),
    (
        r"quantize(_dequantize)?_abs_max",
        NAN,
        "the same holds for the largest magnitude, which sets a quantizer's range",
    ),
    (r"unique|median|mode\(|searchsorted|nms|proposals|viterbi", NAN, "it sorts by a comparison that NaN breaks"),
    (r"fft|stft", NOT_FINITE, "the sums that they reach depend on how its library splits the length"),
    (r"regular\(", EXTREME, "the elements that they reach depend on its library's order of elimination"),
    (LAYERS, HUGE, "an overflow gives inf or NaN, by the order of the sums"),
    (r"norm|\.(var|std)\(|dist\(|lp_pool", HUGE, "its kernels differ in whether a square overflows"),
    (r"reshape\(\[0, 0, ", EMPTY, "its versions differ in whether a 0 then copies a size"),
    (r"prior_box", EMPTY, "3.3 gives zeros for an empty batch, and 2.6 the boxes"),
    (r"roi_", EMPTY, "each region lies in an image that is not there"),
    (r"trunc|round|floor\(|ceil|rint", HUGE, "it takes an integer through a float, and C leaves the overflow open"),
    (r"amax\(|amin\(", EMPTY, "it leaves the result unwritten"),
    (r"histogram|full_batch_size_like", EMPTY, "its kernel gives another type or rank than its graph records"),
    (r"segment_|affine_|quantize|viterbi|recurrent", EMPTY, "it reads memory that is not there, and mostly crashes"),
]
# The same for the limits in the docs, which only a cost on every run would remove.
LISTED_LIMITS = [
    (r"conv\d|pool|grid_sample|layer_norm|fft|vision\.", HOLLOW, "the runtime stops at an image without pixels"),
    (r"interpolate", NOT_FINITE, "a weight of 0 spreads them to other neighbours than in Paddle"),
    (LAYERS, INFINITE, "the next layers give NaN in other places than Paddle's"),
]


@lru_cache(maxsize=256)
def excluded_from(code):
    excluded = Oddity.NONE
    for pattern, operands, _ in NO_ONE_ANSWER + LISTED_LIMITS:
        if re.search(pattern, code):
            excluded |= operands
    return excluded


def oddities(array):
    if array.size == 0:
        return EMPTY | (HOLLOW if 0 in array.shape[1:] else Oddity.NONE)
    found = Oddity.NONE
    if array.dtype.kind != "f":
        return HUGE if np.abs(array, dtype="float64").max() > 2**24 else found
    sizes = np.abs(array)
    huge = HUGE_FROM[array.dtype.name]
    if sizes.max() < huge:
        return found
    if np.isnan(sizes).any():
        found |= NAN
    if np.isinf(sizes).any():
        found |= INFINITE
    if np.isposinf(array).any():
        found |= UNBOUNDED
    if (sizes[np.isfinite(sizes)] >= huge).any():
        found |= HUGE
    return found
