# What scripts/test-windows and scripts/test-arm share. They set `platform`, and source it with their arguments.

folders=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do
    folders+=("$(realpath --canonicalize-existing "$1")")
    shift
done
pytest_arguments=("${@:2}")

cd "$(dirname "$0")/.."
tools="$PWD/target/platforms"
references="target/platforms/$platform/references"
packages=(numpy onnx onnxruntime pillow pyyaml tqdm pytest)

step() { echo "== $1 (after ${SECONDS} s)"; }

install_debian() {
    if dpkg --status "$@" >/dev/null 2>&1; then return; fi
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq --no-install-recommends "$@"
}

# install_conda FOLDER ARGUMENTS...
install_conda() {
    [ -d "$1" ] || micromamba create --quiet --yes --channel conda-forge --prefix "$@"
}

# install_wheels FOLDER ARGUMENTS...
install_wheels() {
    [ -d "$1/pytest" ] || .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile --upgrade \
        --no-warn-conflicts --python-version 3.11 --only-binary :all: --target "$@"
}

# The newest Rust for which conda-forge has ARM's standard library. That of Windows is built from its source.
install_rust() {
    install_conda "$tools/rust" --no-deps rust{,-src,-std-{x86_64,aarch64}-unknown-linux-gnu}=1.94.0
}

cross_cargo() {
    PATH="$tools/rust/bin:$PATH" CARGO_TARGET_DIR="$tools/build" PYO3_NO_PYTHON=1 PYO3_BUILD_EXTENSION_MODULE=1 \
        cargo "$1" --quiet --locked "${@:2}"
}

# place_package FOLDER LIBRARY NAME: puts p2o into FOLDER, with LIBRARY as its extension.
place_package() {
    rm -rf "$1/p2o"
    mkdir -p "$1"
    tar -c -C python --exclude '*.so' --exclude __pycache__ p2o | tar -x -C "$1"
    cp "$2" "$1/p2o/$3"
}

# For Paddle and pip. The p2o in it may be older than this source, and is not used.
install_venv() {
    [ -x .venv/bin/python ] && return
    python3 -m venv .venv
    .venv/bin/python -m pip install --quiet --disable-pip-version-check ".[test]"
}

save_references() {
    PYO3_PYTHON="$PWD/.venv/bin/python" PYO3_BUILD_EXTENSION_MODULE=1 cargo build --quiet --locked --package p2o-binding
    place_package "$tools/$platform/linux" target/debug/lib_core.so _core.abi3.so
    PYTHONPATH="$tools/$platform/linux" .venv/bin/python tests/platforms/references.py "$references" "${folders[@]}"
}

# run_tests PYTHON...
run_tests() {
    # Without cached bytecode, each of hundreds of processes would take seconds to start.
    env -u PYTHONPATH -u PYTHONDONTWRITEBYTECODE "$@" -m pytest --quiet -p no:cacheprovider \
        @tests/platforms/selection.txt --references="$references" "${pytest_arguments[@]}"
}
