"""SmolLM2-135M as a Paddle model, and as the ONNX files that an expert would build by hand from fused ops."""

import functools
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

sys.path.append(str(Path(__file__).parents[1] / "models"))

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES: dict[str, Any] = dict(words=49152, width=576, hidden=1536, heads=9, groups=3, layers=30, rotary_base=1e5)
HEAD = SIZES["width"] // SIZES["heads"]
LONGEST = 2048


def downloaded(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(REPOSITORY, name))


@functools.cache
def checkpoint() -> dict[str, Any]:
    """By the names of `models/decoder.py`, in float32, and with each projection's inputs on its first axis."""
    import safetensors

    deserialize: Any = safetensors.deserialize
    weights = {}
    for name, tensor in deserialize(downloaded("model.safetensors").read_bytes()):
        high_halves = np.frombuffer(tensor["data"], "uint16").reshape(tensor["shape"])
        array = np.left_shift(high_halves, 16, dtype="uint32").view("float32")
        short = name.removeprefix("model.").replace("self_attn.", "").replace("mlp.", "")
        weights[short] = np.ascontiguousarray(array.T) if "_proj" in name else array
    return weights


def save_paddle_model(prefix: Path) -> None:
    import paddle
    from decoder import Decoder, Sizes

    sizes = Sizes(**SIZES)
    layer = Decoder(sizes)
    for name, parameter in layer.named_parameters():
        parameter.set_value(checkpoint()[name])
    paddle.jit.save(layer, str(prefix), input_spec=sizes.inputs())


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []

    def store(self, array: Any) -> str:
        self.weights.append(numpy_helper.from_array(array, f"weight.{len(self.weights)}"))
        return self.weights[-1].name

    def add(self, op: str, *inputs: str, more: tuple[str, ...] = (), **attributes: Any) -> str:
        name = f"{op}.{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name, *more], name, **attributes))
        return name

    def normalize(self, x: str, layer: str) -> str:
        return self.add("SimplifiedLayerNormalization", x, self.store(checkpoint()[f"{layer}.weight"]), epsilon=1e-5)

    def project(self, x: str, layer: str) -> str:
        return self.add("MatMul", x, self.store(checkpoint()[f"{layer}_proj.weight"]))


def built_by_hand() -> onnx.ModelProto:
    """`GroupQueryAttention` takes one unpadded sequence at consecutive positions, so this does less than p2o's file."""
    graph = _Graph()
    angles = np.arange(LONGEST)[:, None] / SIZES["rotary_base"] ** np.linspace(0, 1, HEAD // 2, endpoint=False)
    tables = graph.store(np.cos(angles).astype("float32")), graph.store(np.sin(angles).astype("float32"))
    total = graph.add("Cast", graph.add("Size", "attention_mask"), to=TensorProto.INT32)
    last = graph.add("Sub", total, graph.store(np.ones(1, "int32")))
    embedding = checkpoint()["embed_tokens.weight"]
    x = graph.add("Gather", graph.store(embedding), "input_ids")
    caches: list[str] = []
    for layer in range(SIZES["layers"]):
        block = f"layers.{layer}"
        past = f"past.{layer}.key", f"past.{layer}.value"
        caches += past
        normalized = graph.normalize(x, f"{block}.input_layernorm")
        mixed = graph.add(
            "GroupQueryAttention",
            *(graph.project(normalized, f"{block}.{part}") for part in "qkv"),
            *(*past, last, total, *tables),
            more=tuple(f"{name}.longer" for name in past),
            domain="com.microsoft",
            num_heads=SIZES["heads"],
            kv_num_heads=SIZES["groups"],
            do_rotary=1,
        )
        x = graph.add("Add", x, graph.project(mixed, f"{block}.o"))
        normalized = graph.normalize(x, f"{block}.post_attention_layernorm")
        gate = graph.add("QuickGelu", graph.project(normalized, f"{block}.gate"), domain="com.microsoft", alpha=1.0)
        gated = graph.add("Mul", gate, graph.project(normalized, f"{block}.up"))
        x = graph.add("Add", x, graph.project(gated, f"{block}.down"))
    logits = graph.add("MatMul", graph.normalize(x, "norm"), graph.store(embedding.T))

    def declared(names: list[str], kind: int, rank: int) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(name, kind, [None] * rank) for name in names]

    inputs = declared(["input_ids", "attention_mask"], TensorProto.INT64, 2) + declared(caches, TensorProto.FLOAT, 4)
    longer = [f"{name}.longer" for name in caches]
    outputs = declared([logits], TensorProto.FLOAT, 3) + declared(longer, TensorProto.FLOAT, 4)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    body = helper.make_graph(graph.nodes, "by_hand", inputs, outputs, graph.weights)
    return helper.make_model(body, opset_imports=opsets, ir_version=10)


def in_4_bits(model: onnx.ModelProto) -> onnx.ModelProto:
    """By ONNX Runtime's quantiser, in its fastest form."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantized: onnx.ModelProto = quantizer.model.model
    return quantized
