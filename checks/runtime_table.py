"""Print the table of docs/runtimes.md: how many fixed-size NCHW window cases each runtime gets right, by profile.

Fails unless the portable profile is right everywhere, and the default one in ONNX Runtime and OpenVINO.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

from shared_cases import parser

PROFILES = ("default", "portable")


def count_right(shared: Path, python: str, options: list[str], profile: str) -> tuple[int, int]:
    command = f"{Path(sys.executable).with_name('p2o')} convert {{model}} -o {{out}} --profile {profile}"
    cases = [f"{shared}/tools/check_cases.py", f"{shared}/cases/windows.tar.xz", "-k", "nchw-static"]
    environment = os.environ | {"RUST_BACKTRACE": "0"}
    done = subprocess.run(
        [python, *cases, "--command", command, *options], capture_output=True, text=True, env=environment
    )
    counts = re.search(r"^(\d+) of (\d+) right", done.stdout, re.MULTILINE)
    if not counts:
        raise SystemExit(done.stderr)
    return int(counts[1]), int(counts[2])


def main() -> int:
    command_line = parser(__doc__)
    command_line.add_argument("--old-python", required=True, help="a Python with onnx and onnxruntime 1.20")
    arguments = command_line.parse_args()
    runtimes = {
        "ONNX Runtime": (sys.executable, []),
        "ONNX Runtime 1.20": (arguments.old_python, []),
        "OpenVINO": (sys.executable, ["--runtime", "openvino"]),
        "OpenCV": (sys.executable, ["--runtime", "cv2"]),
        "tract": (sys.executable, ["--runtime", "tract"]),
        "ezkl": (sys.executable, ["--runtime", "ezkl", "--tolerance", "0.02"]),
    }
    print("| Runtime | default | portable |\n| --- | --- | --- |")
    is_good = True
    for name, (python, options) in runtimes.items():
        counts = {profile: count_right(arguments.shared, python, options, profile) for profile in PROFILES}
        print(f"| {name} |", *(f"{right} of {total} |" for right, total in counts.values()), flush=True)
        promised = PROFILES if name.startswith(("ONNX", "OpenVINO")) else ["portable"]
        is_good &= all(counts[profile][0] == counts[profile][1] for profile in promised)
    return 0 if is_good else 1


if __name__ == "__main__":
    sys.exit(main())
