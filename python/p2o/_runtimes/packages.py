"""Paddle and the runtimes are not dependencies, since their builds for different devices clash."""

from importlib.util import find_spec

from .._errors import refusal

_PACKAGES = {"paddle": "paddlepaddle setuptools"}  # Paddle imports setuptools without declaring it


def require_packages(purpose: str, *modules: str) -> None:
    """Refuse unless `modules` are installed. Imports none of them."""
    # Never advise `p2o[...]`: on PyPI that name is another project's.
    missing = " ".join(_PACKAGES.get(name, name) for name in modules if find_spec(name) is None)
    if missing:
        raise refusal("missing-package", f"{purpose} needs more than is installed: pip install {missing}")
