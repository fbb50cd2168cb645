"""The recipes, by family."""

from . import derivatives, detection, elementwise, faster, indexing, layers, patterns, reductions, shapes, signals

FAMILIES = {
    module.__name__.rpartition(".")[2]: module.RECIPES
    for module in (elementwise, shapes, indexing, reductions, layers, signals, detection, patterns, faster, derivatives)
}
