"""Lets a Python function emit the nodes for an op that p2o does not support."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ._errors import ConversionError, Problem
from ._results import Tensor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from ._core import CustomCall


class CustomOp:
    """One op of the Paddle model, handed to its function in `custom_ops`.

    The function emits nodes with `node` and `constant`, and returns the op's result, or a list of its results. It
    may be called more than once for one op, and its own exceptions pass through.

    Attributes:
        name: Paddle's name for the op.
        layer: The path of the layer that made it, if the model records one.
        opset: The version of ONNX's own ops that the nodes must keep to. p2o does not rewrite them.
        inputs: By position, a `Tensor`, a list of them, or None for an absent operand.
        attributes: The op's attributes, by name.
        results: The results' types as Paddle recorded them; None for one that it left out.
    """

    def __init__(self, call: CustomCall) -> None:
        self.name = call["op"]
        self.layer = call["layer"]
        self.opset = call["opset"]
        self.inputs: list[Any] = [
            [Tensor(**item) for item in given] if isinstance(given, list) else given and Tensor(**given)
            for given in call["inputs"]
        ]
        self.attributes = call["attributes"]
        self.results = [None if result is None else Tensor(**result) for result in call["results"]]
        self._known = {tensor.name: tensor for tensor in _flattened(self.inputs)}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, np.ndarray[Any, Any]] = {}
        self._domains: dict[str, int] = {}

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """A constant tensor. Without `dtype`, Python's floats become float32 and its ints int64."""
        array = np.asarray(value, dtype)
        if dtype is None and not isinstance(value, (np.ndarray, np.generic)):
            array = array.astype({"f": np.float32, "i": np.int64}.get(array.dtype.kind, array.dtype))
        if array.dtype.kind not in "biuf":
            raise self._fault(f"a constant holds numbers or booleans, not {array.dtype}")
        tensor = self._new(array.dtype.name, list(array.shape))
        self._constants[tensor.name] = array.astype(array.dtype.newbyteorder("<"))
        return tensor

    def node(self, op_type: str, /, *inputs: Tensor | None, outputs: int = 1, **attributes: Any) -> Any:
        """Emit one of ONNX's own ops, checked against the opset.

        Returns a `Tensor`, or a list if `outputs` is over 1. Its type is inferred, with -1 for a size that cannot be.
        """
        node = self._make_node(op_type, "", inputs, attributes)
        made = [self._new("", None) for _ in range(outputs)]
        node.output.extend(tensor.name for tensor in made)
        try:
            schema = onnx.defs.get_schema(op_type, self.opset)
            types = {name: _type_proto(self._known[name]) for name in node.input if name}
            data = {name: numpy_helper.from_array(self._constants[name]) for name in types if name in self._constants}
            inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, data)
        except (onnx.defs.SchemaError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            cause = " ".join(str(error).split())
            raise self._fault(f"its {op_type} node is not valid at opset {self.opset}: {cause}") from None
        for tensor in made:
            if tensor.name not in inferred or not inferred[tensor.name].tensor_type.elem_type:
                raise self._fault(f"its {op_type} node does not give a tensor")
            tensor.dtype, tensor.shape = _dtype_and_shape(inferred[tensor.name].tensor_type)
        self._nodes.append(node)
        return made[0] if outputs == 1 else made

    def domain_node(
        self,
        domain: str,
        op_type: str,
        /,
        *inputs: Tensor | None,
        like: Tensor | Sequence[Tensor] | None = None,
        version: int = 1,
        **attributes: Any,
    ) -> Any:
        """Emit an op of your own domain. Returns a `Tensor`, or a list if there are several.

        `like` declares its outputs: each gets the type and shape of that tensor. By default they are the op's
        `results`, whose sizes can be stale under `input_shapes`.
        """
        if domain in ("", "ai.onnx"):
            raise self._fault("`domain_node` is for other domains than ONNX's own; call `node`")
        if self._domains.setdefault(domain, version) != version:
            raise self._fault(f"it uses two versions of the domain `{domain}`")
        node = self._make_node(op_type, domain, inputs, attributes)
        made = [self._new(model.dtype, model.shape) for model in _flattened([self.results if like is None else like])]
        node.output.extend(tensor.name for tensor in made)
        self._nodes.append(node)
        return made[0] if len(made) == 1 else made

    def _new(self, dtype: str, shape: list[int | str] | None) -> Tensor:
        name = f"custom_{len(self._known)}"
        while name in self._known:
            name += "_"
        self._known[name] = Tensor(name=name, dtype=dtype, shape=shape)
        return self._known[name]

    def _make_node(
        self, op_type: str, domain: str, inputs: Sequence[Tensor | None], attributes: dict[str, Any]
    ) -> onnx.NodeProto:
        names = [
            "" if given is None else self._known_tensor(given, f"an input of its {op_type} node").name
            for given in inputs
        ]
        node = helper.make_node(op_type, names, [], domain=domain)
        for key, value in sorted(attributes.items()):
            value = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            empty_kind = onnx.AttributeProto.INTS if isinstance(value, list) and not value else None
            try:
                node.attribute.append(helper.make_attribute(key, value, attr_type=empty_kind))
            except (TypeError, ValueError):
                complaint = f"{reprlib.repr(value)} cannot be the attribute `{key}` of its {op_type} node"
                raise self._fault(complaint) from None
        return node

    def _known_tensor(self, value: object, role: str) -> Tensor:
        if isinstance(value, Tensor) and self._known.get(value.name) is value:
            return value
        advice = "use the tensors in `op.inputs`, and those that `op.node` and `op.constant` return"
        raise self._fault(f"{role} is {reprlib.repr(value)}, not a tensor of this op", advice)

    def _fault(self, complaint: str, advice: str | None = None) -> ConversionError:
        message = f"custom op `{self.name}`: {complaint}"
        problem = Problem(code="bad-custom-op", message=message, help=advice, op=self.name, layer=self.layer)
        return ConversionError([problem])


def lower(function: Callable[[CustomOp], object], call: CustomCall) -> SimpleNamespace:
    """The core calls this for each op that has a function, and checks the answer."""
    op = CustomOp(call)
    returned = function(op)
    values = returned if isinstance(returned, (list, tuple)) else [returned]
    results = [None if value is None else op._known_tensor(value, f"result {i}") for i, value in enumerate(values)]
    return SimpleNamespace(nodes=op._nodes, constants=op._constants, results=results, domains=op._domains)


def _flattened(items: Sequence[Any]) -> Iterator[Tensor]:
    for item in items:
        if isinstance(item, (list, tuple)):
            yield from _flattened(item)
        elif item is not None:
            yield item


def _type_proto(tensor: Tensor) -> onnx.TypeProto:
    shape = None if tensor.shape is None else [None if size == -1 else size for size in tensor.shape]
    if tensor.dtype == "bfloat16":
        return helper.make_tensor_type_proto(onnx.TensorProto.BFLOAT16, shape)
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype)), shape)


def _dtype_and_shape(tensor: onnx.TypeProto.Tensor) -> tuple[str, list[int | str] | None]:
    is_bfloat16 = tensor.elem_type == onnx.TensorProto.BFLOAT16
    dtype = "bfloat16" if is_bfloat16 else helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    if not tensor.HasField("shape"):
        return dtype, None
    return dtype, [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or -1 for dim in tensor.shape.dim]
