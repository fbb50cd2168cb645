"""Special functions: against Paddle, and against mpmath over their whole domain."""

import subprocess
import sys
from pathlib import Path

import mpmath
import numpy as np
import p2o
import paddle
import pytest
from support.cases import case, floats, run, save, table

ROOT = Path(__file__).parent.parent.parent
X = floats(3, 40, low=-9, high=20)
POLES = np.float32([0, -0.0, -1, -2, -1e9, 1, 2, np.nan])


def each_element(outputs, wanted):
    for got, want in zip(outputs, wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-6, strict=True)


def closely(function, x):
    return case(function, x, compare=each_element)


def bessels(x):
    return [paddle.i0(x), paddle.i0e(x), paddle.i1(x), paddle.i1e(x)]


test_special = table(
    lgamma=case(paddle.lgamma, X, op="lgamma"),
    lgamma_at_poles=closely(paddle.lgamma, np.float32([*POLES, np.inf, -np.inf])),
    gammaln=case(lambda x: paddle.gammaln(x), X, op="gammaln"),
    digamma=case(paddle.digamma, np.abs(X), op="digamma"),
    digamma_at_poles=closely(paddle.digamma, POLES),
    polygamma=closely(lambda x: [paddle.polygamma(x, n) for n in (0, 1, 2, 7)], np.abs(X)),
    polygamma_at_poles=closely(lambda x: [paddle.polygamma(x, n) for n in (1, 2)], POLES),
    erfinv=closely(paddle.erfinv, np.float32([*floats(50, low=-1, high=1), 0, 1, -1, 1.5])),
    bessel=closely(bessels, np.float32([*X.flat, 0, 88, -88, 90, 1e30])),
    float64=case(
        lambda x: [paddle.lgamma(x), paddle.digamma(x), paddle.polygamma(x, 2), paddle.erfinv(x / 21), *bessels(x)],
        X.astype("float64"),
    ),
)


def beside(*points):
    return [np.float32(point) + step * np.spacing(np.float32(point)) for point in points for step in (-9, -1, 1, 9)]


SIZES = np.concatenate([np.geomspace(1e-30, 1e30, 121), np.linspace(0.01, 30, 200)])
GAMMA = [
    *SIZES,
    *-SIZES[(SIZES < 300) & (SIZES % 1 > 1e-3) | (SIZES < 0.5)],
    *beside(1, 2, 8, -1, -7, -1000, 1.4616321, -2.4570247),
]
BESSEL = [*SIZES, *-SIZES, *beside(12)]
TRUTHS = {
    "lgamma": (paddle.lgamma, lambda x: mpmath.loggamma(x).real, GAMMA),
    "digamma": (paddle.digamma, mpmath.digamma, GAMMA),
    **{
        f"polygamma{n}": (lambda x, n=n: paddle.polygamma(x, n), lambda x, n=n: mpmath.psi(n, x), GAMMA[::3])
        for n in (1, 2, 5, 30)
    },
    "erfinv": (paddle.erfinv, mpmath.erfinv, [*SIZES[SIZES < 0.9], *(np.geomspace(6e-8, 1, 200) - 1)]),
    "i0": (paddle.i0, lambda x: mpmath.besseli(0, x), [x for x in BESSEL if abs(x) < 88]),
    "i1": (paddle.i1, lambda x: mpmath.besseli(1, x), [x for x in BESSEL if abs(x) < 88]),
    "i0e": (paddle.i0e, lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x)), BESSEL),
    "i1e": (paddle.i1e, lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x)), BESSEL),
}


@pytest.mark.parametrize("name", TRUTHS)
def test_float32_keeps_its_digits_over_the_whole_domain(name, tmp_path):
    function, truth, points = TRUTHS[name]
    x = np.float32(points)
    with mpmath.workdps(60), np.errstate(over="ignore"):
        wanted = np.float32([float(truth(mpmath.mpf(float(one)))) for one in x])
    model, _ = save(function, [x], tmp_path)
    (got,) = run(p2o.to_onnx(model), {"x0": x})
    np.testing.assert_allclose(got, wanted, rtol=3 * np.finfo("float32").eps, atol=np.finfo("float32").tiny)


def test_the_coefficients_are_those_that_the_script_derives():
    derived = subprocess.check_output([sys.executable, ROOT / "scripts" / "special_series.py"], text=True)
    assert (ROOT / "rust/core/src/lower/ops/math/series.rs").read_text() == derived
