"""These tests save their models with Paddle 2.6: `scripts/test-paddle2` runs them."""

from support.cases import IS_PADDLE2

collect_ignore_glob = [] if IS_PADDLE2 else ["*.py"]
