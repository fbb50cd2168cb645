"""Print rust/core/src/lower/ops/math/series.rs, which holds the coefficients of the special functions.

Each list is as short as it can be while its relative error stays under `ERROR`, which is far below float32's 6e-8.
"""

from collections.abc import Callable, Iterator
from itertools import count

from mpmath import mp, mpf

ERROR = mpf("1e-10")
GAMMA_SHIFT = 8
BERNOULLI_TERMS = 7
BESSEL_SPLIT = 12
ERFINV_SPLIT = 6.25
# -log(1 - x * x) at the last float64 below 1.
ERFINV_END = 36.1
SAMPLES = 200

Series = list[mpf]


def shortest(series_of: Callable[[int], Series], truth: Callable[[mpf], mpf], points: list[mpf]) -> Series:
    wanted = [truth(point) for point in points]

    def is_close(series: Series) -> bool:
        return all(
            abs(mp.polyval(series[::-1], at) / want - 1) < ERROR for at, want in zip(points, wanted, strict=True)
        )

    return next(filter(is_close, map(series_of, count(2))))


def bessel_near(order: int) -> Series:
    """I(x) / (x / 2) ** order, as a power series in (x / 2) ** 2. It is least accurate at its end."""
    return shortest(
        lambda length: [1 / (mp.factorial(k) * mp.factorial(k + order)) for k in range(length)],
        lambda square: mp.besseli(order, 2 * mp.sqrt(square)) / mp.sqrt(square) ** order,
        [mpf(BESSEL_SPLIT / 2) ** 2],
    )


def bessel_far(order: int) -> Series:
    """I(x) * exp(-x) * sqrt(x), fitted in `2 * BESSEL_SPLIT / x - 1`."""

    def scaled(at: mpf) -> mpf:
        x = 2 * BESSEL_SPLIT / max(at + 1, mpf("1e-30"))
        return mp.besseli(order, x) * mp.exp(-x) * mp.sqrt(x)

    return fitted(scaled)


def erfinv_ratio(logarithm: mpf) -> mpf:
    """erfinv(x) / x, from -log(1 - x * x)."""
    x = mp.sqrt(-mp.expm1(-max(logarithm, mpf("1e-30"))))
    return mp.erfinv(x) / x


def fitted(truth: Callable[[mpf], mpf]) -> Series:
    """Chebyshev's interpolant from -1 to 1."""
    return shortest(lambda length: mp.chebyfit(truth, [-1, 1], length)[::-1], truth, mp.linspace(-1, 1, SAMPLES))


def constants() -> Iterator[tuple[str, str, float | Series]]:
    low, high = mp.sqrt(ERFINV_SPLIT), mp.sqrt(ERFINV_END)
    middle, reach = (high + low) / 2, (high - low) / 2
    yield "GAMMA_SHIFT", "The asymptotic series are used from here on.", GAMMA_SHIFT
    yield "BERNOULLI", "B(2), B(4) and so on.", [mp.bernoulli(2 * k + 2) for k in range(BERNOULLI_TERMS)]
    yield "BESSEL_SPLIT", "Where the near series end and the far ones begin.", BESSEL_SPLIT
    for order in (0, 1):
        yield f"I{order}_NEAR", f"`I{order}(x){' / (x / 2)' * order}`, in `(x / 2)^2`.", bessel_near(order)
        yield f"I{order}_FAR", f"`I{order}(x) * exp(-x) * sqrt(x)`, in `2 * BESSEL_SPLIT / x - 1`.", bessel_far(order)
    yield "ERFINV_SPLIT", "Where the tail begins, in `w = -log(1 - x^2)`.", ERFINV_SPLIT
    centre = fitted(lambda at: erfinv_ratio((at + 1) * ERFINV_SPLIT / 2))
    yield "ERFINV_CENTRE", "`erfinv(x) / x`, in `2 * w / ERFINV_SPLIT - 1`.", centre
    yield "TAIL_MIDDLE", "The middle of the tail, in `sqrt(w)`.", float(middle)
    yield "TAIL_REACH", "Half its length.", float(reach)
    tail = fitted(lambda at: erfinv_ratio((middle + at * reach) ** 2))
    yield "ERFINV_TAIL", "`erfinv(x) / x`, in `(sqrt(w) - TAIL_MIDDLE) / TAIL_REACH`.", tail


def declaration(name: str, meaning: str, value: float | Series) -> str:
    if not isinstance(value, list):
        return f"/// {meaning}\npub const {name}: f64 = {float(value)!r};\n"
    rows = (value[start : start + 4] for start in range(0, len(value), 4))
    lines = "".join("    " + " ".join(f"{float(term)!r}," for term in row) + "\n" for row in rows)
    return f"/// {meaning}\n#[rustfmt::skip]\npub const {name}: &[f64] = &[\n{lines}];\n"


def render() -> str:
    head = "//! Made by `scripts/special_series.py`. Each list starts with its lowest power.\n"
    with mp.workdps(50):
        return "\n".join([head, *(declaration(*constant) for constant in constants())])


if __name__ == "__main__":
    print(render(), end="")
