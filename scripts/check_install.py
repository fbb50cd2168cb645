"""Check that p2o, installed outside the clone from a wheel and from a git URL, converts a downloaded archive.

Each install goes into a new virtual environment, with the stand-in beside it. The git URL gives the last commit.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHECK = "import onnx, sys; [onnx.checker.check_model(path, full_check=True) for path in sys.argv[1:]]"


def check(folder: Path, p2o: str, stand_in: str) -> None:
    def run(program: str, *words: str) -> None:
        subprocess.run([folder / "venv/bin" / program, *words], cwd=folder, check=True)

    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    run("pip", "install", "--quiet", "--disable-pip-version-check", p2o, stand_in)
    shutil.copytree(ROOT / "models/tiny_classifier", folder / "download/tiny_infer")
    (folder / "download/tiny_infer/inference.yml").write_text("label_list: [cat, dog]")
    shutil.make_archive(str(folder / "tiny_infer"), "tar", folder / "download")
    run("p2o", "convert", "tiny_infer.tar", "-o", "out/")
    run("paddle2onnx", "--model_dir", "download/tiny_infer", "--save_file", "other/model.onnx", "--opset_version", "7")
    run("python", "-c", CHECK, "out/inference.onnx", "other/model.onnx")
    if not (folder / "out/inference.yml").is_file():
        raise SystemExit("inference.yml is not beside the model")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", scratch, ROOT], check=True)
        (wheel,) = Path(scratch).glob("*.whl")
        check(Path(scratch, "wheel"), str(wheel), str(ROOT / "compat/paddle2onnx"))
        url = f"git+{ROOT.as_uri()}"
        check(Path(scratch, "git"), url, f"{url}#subdirectory=compat/paddle2onnx")
    print("both installs convert the archive")


if __name__ == "__main__":
    main()
