"""Draws the README's plot, from the ratios that `inference.py --plot` measures."""

from collections.abc import Mapping
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

FASTER, SLOWER = "#2a6fb0", "#c0392b"


def draw_ratios(ratios: Mapping[str, float], path: Path) -> None:
    """One bar for each model, from the line at which two files are equally fast."""
    names = sorted(ratios, key=ratios.__getitem__)
    figure = Figure(figsize=(6.4, 0.9 + 0.16 * len(names)), layout="constrained")
    axes = figure.subplots()
    colors = [FASTER if ratios[name] >= 1 else SLOWER for name in names]
    bars = axes.barh(names, [ratios[name] - 1 for name in names], left=1, color=colors)
    axes.bar_label(bars, [f"{ratios[name]:.2f}" for name in names], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("Speed of p2o's file over the fastest other file", fontsize=9)
    axes.tick_params(labelsize=8, left=False)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.margins(x=0.1, y=0.01)
    # Text stays text, and no date or random id reaches the file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "p2o"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
