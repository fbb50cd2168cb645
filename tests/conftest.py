import os

# Both are read when the libraries are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("FLAGS_use_mkldnn", "0")

import pytest

pytest.register_assert_rewrite("support")
