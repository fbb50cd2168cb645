"""Random Paddle programs, converted and compared with Paddle. docs/testing.md is the manual."""

import os

# These are read when the libraries are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("FLAGS_use_mkldnn", "0")
os.environ.setdefault("FLAGS_use_stride_kernel", "0")
os.environ.setdefault("FLAGS_new_executor_sequential_run", "1")
os.environ.setdefault("FLAGS_pir_apply_inplace_pass", "0")  # it makes comparisons overwrite their operands
