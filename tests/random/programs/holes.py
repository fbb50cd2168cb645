"""What a recipe's braces can call: settings, axes, and further operands."""

from functools import cache

import numpy as np

from .recipe import ANY, FLOATS, INDICES
from .values import Varying, least
from .vocabulary import Unfit


@cache
def _compiled(template):
    return compile(f'f"""{template}"""', "<recipe>", "eval")


class Holes:
    def __init__(self, drawing, x):
        self._drawing = drawing
        self._random = drawing.random
        self.x = x
        self._names = {name: getattr(self, name) for name in vars(Holes) if name[0] != "_"}
        self._names |= {"x": x, "np": np, "ANY": ANY, "FLOATS": FLOATS, "INDICES": INDICES}

    def fill(self, template):
        try:
            return eval(_compiled(template), self._names)
        except ZeroDivisionError as error:  # by a size of 0
            raise Unfit from error

    def let(self, **names):
        """Names what several holes share, and prints as nothing."""
        self._names.update(names)
        return ""

    # Settings

    def one(self, *choices):
        return self._random.choice(choices)

    def text(self, *choices):
        return repr(self.one(*choices))

    def mostly(self, usual, *others):
        """For near misses: the value that a pattern has, or now and then another."""
        return usual if self._random.random() < 0.8 else self.one(*others)

    def flag(self):
        return self.one(False, True)

    def whole(self, low, high):
        if low > high:
            raise Unfit
        return self._random.randint(low, high)

    def wholes(self, count, low, high):
        return [self.whole(low, high) for _ in range(count)]

    def number(self):
        """For the element type of `x`."""
        if self.x.dtype.startswith("float"):
            return self.one(0.0, 1.0, -1.0, 2.0, 0.5, -0.25, 3.0, 0.1, 6.0, -1.7)
        return self.whole(0, 1) if self.x.dtype == "bool" else self.whole(0 if self.x.dtype == "uint8" else -3, 4)

    def positive(self):
        return self.one(0.1, 0.5, 1.0, 1.5, 2.0, 3.0)

    # Axes and sizes

    def axis(self, x, more=0):
        return self.whole(-x.rank - more, x.rank + more - 1) if x.rank + more else self.one(0, -1)

    def axes(self, x, count=None):
        count = self.whole(1, x.rank) if count is None else count
        return [axis - self.one(0, x.rank) for axis in self._random.sample(range(x.rank), count)]

    def over(self, x):
        """What a reduction takes for its axes."""
        return self.one(None, -1, self.axis(x), self.axis(x), self.axes(x)) if x.rank else None

    def order(self, x):
        return self._random.sample(range(x.rank), x.rank)

    def least(self, size):
        return least(size)

    def known(self, size):
        if isinstance(size, Varying):
            raise Unfit
        return size

    def divisor(self, size):
        return self.one(*(part for part in range(1, max(least(size), 1) + 1) if self._divides(part, size)))

    def _divides(self, part, size):
        return all(one % part == 0 for one in (size.by_feed.values() if isinstance(size, Varying) else [size]))

    def some_size(self):
        """For a new operand."""
        return self._drawing.some_size()

    def count(self):
        """Code for a small integer, which is mostly computed from sizes and may be negative."""
        sized = [value for value in self._drawing.values if value.rank]
        if not sized or self._random.random() < 0.15:
            return self.whole(0, 4)
        a, b = (f"size({value}, {self.axis(value)})" for value in self._random.choices(sized, k=2))
        k = self.whole(1, 4)
        forms = f"{a} - {k}", f"{k} - {a}", f"{a} + {k}", f"{a} * {k}", f"{a} // {k}", f"{a} % {k}", f"-{a}"
        more = f"{a} - {b}", f"{a} + {b}", f"{a} * {b}", f"({a} - {k}) // 2", f"({a} + {k - 1}) // {k} * {k} - {a}"
        return f"({self.one(a, a, a, a, *forms, *more)})"

    def new_shape(self, x):
        """Code for a shape with as many elements as `x` has."""
        sizes = [self.one(repr(size), f"paddle.shape({x})[{axis}]") for axis, size in enumerate(x.shape)]
        at = self.whole(0, max(x.rank - 1, 0))
        how = self.one("join", "part", "shuffle", "copy", "same") if x.rank else "same"
        if how == "join":
            sizes[at : at + 2] = [" * ".join(sizes[at : at + 2])]
        elif how == "part":
            part = self.divisor(x.shape[at])
            sizes[at : at + 1] = self._random.sample([str(part), f"{sizes[at]} // {part}"], 2)
        elif how == "shuffle":
            self._random.shuffle(sizes)
        elif how == "copy":
            sizes[:at] = ["0"] * at
        if self._random.random() < 0.3:
            sizes.insert(self.whole(at, len(sizes)), "1")
        if sizes and self.flag():
            sizes[self.whole(0, len(sizes) - 1)] = "-1"
        # Paddle's versions give an empty tensor different sizes for these two, as docs/limits.md says.
        copies = any(entry == "0" and size != 0 for entry, size in zip(sizes, x.shape, strict=False))
        has_product = "-1" in sizes and any(" * " in entry or " // " in entry for entry in sizes)
        if x.is_empty and (copies or has_product):
            raise Unfit
        return f"[{', '.join(sizes)}]"

    def key(self, x):
        """Code for what stands between the brackets of `x[...]`."""
        count = self.whole(1, x.rank)
        from_end = self._random.random() < 0.3
        parts = [self._key_part(least(size)) for size in (x.shape[-count:] if from_end else x.shape[:count])]
        if self._random.random() < 0.15:
            parts.insert(self.whole(0, count), "None")
        return ", ".join(["..."] * from_end + parts)

    def _key_part(self, size):
        def bound():
            return self.one("", "", self.whole(-size - 1, size + 1), self.whole(0, size), self.count())

        kind = self.one("all", "range", "range", "step", "index" if size else "all")
        if kind == "index":
            return str(self.whole(-size, size - 1))
        return ":" if kind == "all" else f"{bound()}:{bound()}:{self.one(2, 3, -1, -1, -2) if kind == 'step' else ''}"

    # Operands

    def tensor(self, *shape, dtype=None, style=None, kind=None):
        """A new input, weight or constant; by default of the element type of `x`."""
        return self._drawing.leaf(shape, dtype or self.x.dtype, style, kind)

    def weight(self, *shape, style="plain", dtype=None):
        return self.tensor(*map(self.known, shape), dtype=dtype, style=style, kind="weight")

    def constant(self, number, *shape):
        return self.tensor(*shape, style=lambda _, shape: np.full(shape, number), kind=self.one("weight", "constant"))

    def shaped(self, *shape, dtype=None):
        """A value of this shape: an old one, if there is one, or a new one."""
        return self._old(dtype, lambda value: value.shape == shape) or self.tensor(*shape, dtype=dtype)

    def same(self, x, dtype=None):
        return self.shaped(*x.shape, dtype=dtype)

    def into(self, x, dtype=None):
        """A value that broadcasts to the shape of `x`."""
        return self.shaped(*(self.one(size, size, 1) for size in x.shape[self.whole(0, x.rank) :]), dtype=dtype)

    def like(self, x, dtype=None):
        """A value that broadcasts with `x`, and may give it more axes or longer ones."""

        def broadcasts(value):
            return all(a == b or 1 in (a, b) for a, b in zip(value.shape[::-1], x.shape[::-1], strict=False))

        if old := self._old(dtype, broadcasts):
            return old
        if self._random.random() < 0.7:
            return self.into(x, dtype)
        is_single = self.flag()
        shape = (1, *x.shape)
        return self.tensor(
            *(1 if is_single else self.some_size() if size == 1 else size for size in shape), dtype=dtype
        )

    def resized(self, x, axis):
        """A value whose shape differs from that of `x` on this axis at most."""
        shape = list(x.shape)
        shape[axis] = self.one(shape[axis], self.some_size())
        return self.shaped(*shape)

    def indices(self, size, *shape, negative=False, dtype=None):
        """Positions on an axis of this size."""
        high = least(size)
        if high == 0:
            raise Unfit

        def style(rng, shape):
            drawn = rng.choice(high, shape)
            return drawn - high * (rng.random(shape) < 0.3) if negative else drawn

        return self.tensor(*shape, dtype=dtype or self.one("int64", "int64", "int32"), style=style)

    def boxes(self, *shape):
        def style(rng, shape):
            corner = rng.uniform(0, 5, (*shape[:-1], 2))
            return np.concatenate([corner, corner + rng.uniform(1, 5, corner.shape)], -1)

        return self.tensor(*shape, 4, style=style)

    def polygons(self, *shape):
        """Parallelograms."""

        def style(rng, shape):
            corner, side, other = rng.uniform(0, 4, (3, *shape[:-1], 2))
            return np.concatenate(
                [corner, corner + side, corner + side - other * [1, -1], corner - other * [1, -1]], -1
            )

        return self.tensor(*shape, 8, style=style)

    def integers(self, *numbers, dtype="int32"):
        """A vector of these numbers, which the converter may or may not know."""
        return self.tensor(len(numbers), dtype=dtype, style=lambda *_: numbers)

    def _old(self, dtype, fits):
        dtype = dtype or self.x.dtype
        found = [value for value in self._drawing.values if value.dtype == dtype and fits(value)]
        is_wanted = self._random.random() < (0.15 if found == [self.x] else 0.6)
        return self._random.choice(found) if found and is_wanted else None
