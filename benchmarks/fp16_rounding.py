"""Show what half precision alone does to a case: ONNX Runtime runs p2o's file with every weight and result rounded.

    python benchmarks/fp16_rounding.py zoo/ocr-svtr-tiny-stn --target rknn

Each kernel still sums in float32, so a runtime that computes in half precision can hardly be closer.
"""

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import p2o
from onnx import TensorProto, helper, numpy_helper


def rounded(model: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    for weight in graph.initializer:
        if weight.data_type == TensorProto.FLOAT:
            weight.raw_data = numpy_helper.to_array(weight).astype("float16").astype("float32").tobytes()
    floats = {value.name for value in graph.value_info if value.type.tensor_type.elem_type == TensorProto.FLOAT}
    nodes = []
    for node in graph.node:
        nodes.append(node)
        for position, name in enumerate(node.output):
            if name in floats:
                node.output[position] = f"{name}/exact"
                nodes.append(helper.make_node("Cast", [f"{name}/exact"], [f"{name}/half"], to=TensorProto.FLOAT16))
                nodes.append(helper.make_node("Cast", [f"{name}/half"], [name], to=TensorProto.FLOAT))
    whole = helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    return helper.make_model(whole, opset_imports=model.opset_import, ir_version=model.ir_version)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", type=Path)
    parser.add_argument("--target", default="rknn")
    parser.add_argument("--no-nms", action="store_true")
    call = parser.parse_args()
    feeds = {key[3:]: array for key, array in np.load(call.case / "ref.npz").items() if key.startswith("in/")}
    shapes = {name: array.shape for name, array in feeds.items()}
    model = p2o.to_onnx(call.case, target=call.target, input_shapes=shapes, no_nms=call.no_nms)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    given = {value.name: feeds[value.name] for value in model.graph.input}
    exact, half = (
        onnxruntime.InferenceSession(version.SerializeToString(), options).run(None, given)
        for version in (model, rounded(model))
    )
    for output, want, got in zip(model.graph.output, exact, half, strict=True):
        print(f"{output.name}: {np.abs(got - want).max() / np.abs(want).max():.3f} of the largest magnitude")


if __name__ == "__main__":
    main()
