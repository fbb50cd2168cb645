"""Whether an output is Paddle's answer, and whether rounding alone could explain that it is not."""

import numpy as np
import paddle

from .interpreter import Eager
from .program import NAME, Rounding
from .vocabulary import GUARDS, Unfit

# The largest error, as a share of the answer's largest finite magnitude or of `LEAST_SCALE`.
TOLERANCE = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-6}
LEAST_SCALE = 1e-2
NUDGED_RUNS = 150
LAST_PLACES = 4
# Of a tensor's elements. With all of them always moved, an exact 0 or a lone outlier would never be tried.
MOVED_SHARES = (1, 1, 1, 0.2, 0)
SETTLING_SHARE = 0.25


def differing(got, want, tolerance=None, slack=0.0):
    """A mask of the elements that are wrong. The arrays have one shape and type."""
    if want.dtype.kind != "f":
        return (got != want) & (slack == 0)
    tolerance = tolerance or TOLERANCE[want.dtype.name]
    got, want = got.astype("float64"), want.astype("float64")
    scale = np.abs(want[np.abs(want) < 1e38]).max(initial=LEAST_SCALE)
    return _distance(got, want) > tolerance * scale + slack


def _distance(a, b):
    with np.errstate(all="ignore"):
        gap = np.nan_to_num(np.abs(a.astype("float64") - b), nan=np.inf, posinf=np.inf)
    return np.where((a == b) | ((a != a) & (b != b)), 0, gap)


def difference(got, want, tolerance=None, slack=0.0):
    """In words, or None."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype}{list(got.shape)}, where Paddle gives {want.dtype}{list(want.shape)}"
    # The slack comes from eager mode, whose shapes are not always the graph's.
    wrong = differing(got, want, tolerance, slack if np.shape(slack) == want.shape else 0.0)
    if wrong.any():
        return f"{wrong.sum()} of {wrong.size} elements: {got[wrong][:4]}, where Paddle gives {want[wrong][:4]}"
    return None


class _Nudged(Eager):
    """Moves what each inexact step reads and gives by a few units in the last place."""

    def __init__(self, rng):
        super().__init__()
        self._rng = rng
        self.names |= dict.fromkeys(GUARDS, lambda x, *_: x)

    def _suits(self, step):
        return True

    def evaluate(self, step):
        if step.rounding is Rounding.EXACT:
            return super().evaluate(step)
        operands = {name: self.names[name] for name in sorted(NAME.findall(step.code))}
        self.names.update({name: self._nudge(tensor, Rounding.ELEMENTWISE) for name, tensor in operands.items()})
        results = super().evaluate(step)
        self.names.update(operands)
        return [self._nudge(result, step.rounding) for result in results]

    def _nudge(self, tensor, rounding):
        array = tensor.numpy()
        if array.dtype.kind != "f":
            return tensor
        sizes = np.where(np.isfinite(array), np.abs(array), 0)
        scales = {Rounding.SUMMING: sizes.max(initial=0), Rounding.CANCELLING: np.maximum(sizes, 1)}
        unit = np.finfo(array.dtype).eps * scales.get(rounding, sizes)
        unit = unit * (self._rng.random(array.shape) < self._rng.choice(MOVED_SHARES))
        moved = array + unit * self._rng.uniform(-LAST_PLACES, LAST_PLACES, array.shape)
        if self._rng.random() < SETTLING_SHARE:
            # A draw would never hit the whole number that lies within reach, such as a 0 before a division.
            whole = np.round(np.where(sizes > 0, array, 0))
            moved = np.where(_distance(array, whole) < LAST_PLACES * unit, whole, moved)
        if array.dtype != "float16":
            # Paddle's vector kernels and its scalar ones disagree on whether these are 0.
            tiny = np.finfo(array.dtype).tiny
            moved = np.where((sizes > 0) & (sizes < tiny), np.sign(array) * self._rng.choice([0, tiny]), moved)
        return paddle.to_tensor(np.asarray(moved, array.dtype))


def _nudged_runs(program, feed):
    """Each run's values, or None for one that Paddle stops."""
    for seed in range(NUDGED_RUNS):
        try:
            yield _Nudged.after(program, feed, np.random.default_rng(seed)).arrays
        except Unfit:
            continue
        except Exception:
            yield None


def stops_by_rounding(program):
    """Whether rounding decides if Paddle runs it at all, as where a fixed shape meets a count of unique values."""
    return any(run is None for feed in program.feeds for run in _nudged_runs(program, feed))


def unexplained_by_rounding(program, feed, pairs, tolerance):
    """Of the outputs in `pairs`, those that differ by more than rounding moves Paddle's own answer, and by what."""
    plain = Eager.after(program, feed).arrays
    slacks = {name: np.zeros(plain[name].shape) for name in pairs}
    left = {name: difference(*pair, tolerance) for name, pair in pairs.items()}
    for nudged in filter(None, _nudged_runs(program, feed)):
        for name in list(left):
            if nudged[name].shape != plain[name].shape:
                del left[name]
                continue
            slacks[name] = np.maximum(slacks[name], 2 * _distance(nudged[name], plain[name]))
            if why := difference(*pairs[name], tolerance, slacks[name]):
                left[name] = why
            else:
                del left[name]
        if not left:
            break
    return left


def eager_answers(program, feed):
    arrays = Eager.after(program, feed).arrays
    return [arrays[name] for name in program.outputs]
