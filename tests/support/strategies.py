"""Hypothesis strategies that several tests draw from."""

from hypothesis import strategies as st


def per_axis(low, high, count=2):
    return st.lists(st.integers(low, high), min_size=count, max_size=count)
