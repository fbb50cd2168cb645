"""Runs random programs. This folder has no `__init__.py`, so that it cannot hide Python's own `random`."""

import gc
import sys
import warnings

from programs.command import main

warnings.simplefilter("ignore")
gc.freeze()  # or each fork would copy all of Paddle's objects
sys.exit(main())
