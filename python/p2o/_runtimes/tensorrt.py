"""A file for TensorRT is run in ONNX Runtime."""

from dataclasses import replace

from . import onnxruntime

RUNTIME = replace(onnxruntime.RUNTIME, note="the file was not run in TensorRT itself")
