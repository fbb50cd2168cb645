name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash .ci/run

  references:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Save models, Paddle's answers and the hashes of the ONNX files
        run: |
          python -m pip install ".[test]"
          python tests/platforms/references.py references
      - uses: actions/upload-artifact@v4
        with:
          name: references
          path: references

  wheel:
    needs: references
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, target: x86_64 }
          - { os: ubuntu-24.04-arm, target: aarch64 }
          - { os: macos-latest, target: universal2-apple-darwin }
          - { os: windows-latest, target: x64, packages: paddlepaddle==3.3.1 setuptools }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: references
          path: references
      - name: Test the core
        run: cargo test --locked --package p2o-core --target-dir "$RUNNER_TEMP/target"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          args: --release --locked --out dist
          manylinux: auto
      - name: Test the installed wheel
        run: |
          python -m pip install dist/*.whl onnxruntime pytest ${{ matrix.packages }}
          p2o convert models/tiny_segmenter -o out.onnx --check
          python -m pytest @tests/platforms/selection.txt --references=references
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist

  sdist:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.10", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - name: Convert a model with the installed sdist
        run: |
          python -m pip install dist/*.tar.gz
          p2o convert models/tiny_segmenter -o out.onnx --check
      - uses: actions/upload-artifact@v4
        if: matrix.python == '3.13'
        with:
          name: dist-source
          path: dist

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [test, wheel, sdist]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - name: Attach the wheels to the tag's release
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
          gh release upload "$GITHUB_REF_NAME" dist/* --clobber
