"""Cuts a failing program down to the few steps that still fail in the same way."""

from dataclasses import replace

from .interpreter import Eager
from .program import Leaf, count_steps
from .vocabulary import Unfit
from .worker import Died


def shrink(judge, program, outcome):
    while True:
        try:
            arrays = judge.paddle.call(_arrays, program)
        except (Unfit, Died):
            return program, outcome
        for candidate in _simpler(program, arrays, outcome.output):
            if _cost(candidate := candidate.pruned()) >= _cost(program) or not _is_fit(judge, candidate):
                continue
            saved, found = judge.judge(candidate, [outcome.options])
            if found.verdict == outcome.verdict:
                program, outcome = saved, found
                break
        else:
            return program, outcome


def _arrays(program):
    """Every value, for each feed."""
    try:
        return [Eager.after(program, feed).arrays for feed in program.feeds]
    except Exception as error:
        raise Unfit from error


def _is_fit(judge, program):
    try:
        return bool(program.inputs and judge.paddle.call(_arrays, program))
    except (Unfit, Died):
        return False


def _cost(program):
    unknown = sum(leaf.shape.count(-1) for leaf in program.leaves)
    return count_steps(program.steps), len(program.outputs), len(program.feeds), unknown


def _simpler(program, arrays, blamed):
    """The boldest cuts come first, and of those the ones on the way to the output that is wrong."""
    alone = (replace(program, outputs=(name,)).pruned() for step in program.steps for name in step.targets)
    needed = {name for step in replace(program, outputs=(blamed,)).pruned().steps for name in step.targets}
    yield from sorted(alone, key=lambda one: one.outputs[0] not in needed)
    for name in program.outputs if len(program.outputs) > 1 else ():
        yield replace(program, outputs=tuple(other for other in program.outputs if other != name))
    for step in reversed(program.steps):
        if not set(step.targets) & set(program.outputs):
            others = tuple(other for other in program.steps if other is not step)
            inputs = tuple(_as_input(name, [feed[name] for feed in arrays]) for name in step.targets)
            yield replace(program, leaves=program.leaves + inputs, steps=others)
    for steps in _with_a_shorter_block(program.steps):
        yield replace(program, steps=steps)
    for feed in program.feeds:
        alone = [replace(leaf, arrays=leaf.arrays[feed : feed + 1]) for leaf in program.leaves]
        yield replace(program, leaves=tuple(replace(leaf, shape=leaf.arrays[0].shape) for leaf in alone))
        yield replace(program, leaves=tuple(alone))


def _as_input(name, arrays):
    by_axis = zip(*(array.shape for array in arrays), strict=False)
    return Leaf(name, "input", tuple(arrays), tuple(sizes[0] if len(set(sizes)) == 1 else -1 for sizes in by_axis))


def _with_a_shorter_block(steps):
    for at, step in enumerate(steps):
        for side, block in enumerate(step.blocks):
            for shorter in _shorter(block):
                yield _with(steps, at, replace(step, blocks=_with(step.blocks, side, shorter)))


def _shorter(block):
    """The block with an earlier value for one of its results, or with a shorter block inside."""
    earlier = dict.fromkeys(name for step in block.steps for name in sorted(step.reads()))
    for at in range(len(block.results)):
        for name in (*block.parameters, *earlier):
            yield replace(block, results=_with(block.results, at, name))
    for steps in _with_a_shorter_block(block.steps):
        yield replace(block, steps=steps)


def _with(items, at, item):
    return (*items[:at], item, *items[at + 1 :])
