"""Whole networks, exported live and compared with Paddle by `verify`."""

import p2o
import paddle
import pytest
from paddle.static import InputSpec
from paddle.vision import models as vision

from models import architectures


def awake(network):
    """Untrained, its norms let the signal fade to nothing, which `verify` takes for no evidence."""
    for layer in network.sublayers():
        if isinstance(layer, paddle.nn.BatchNorm2D):
            layer.weight.set_value(layer.weight * 2.5)
    return network


def image(side):
    return InputSpec([None, 3, side, side], name="x")


NETWORKS = {
    "lenet": (vision.LeNet, InputSpec([None, 1, 28, 28], name="x")),
    "alexnet": (lambda: vision.alexnet(num_classes=0), image(96)),
    "vgg11_bn": (lambda: vision.vgg11(batch_norm=True, num_classes=0), image(64)),
    "resnext50": (vision.resnext50_32x4d, image(64)),
    "wide_resnet": (lambda: vision.ResNet(vision.resnet.BottleneckBlock, 18, width=128), image(64)),
    "mobilenet_v1": (lambda: awake(vision.mobilenet_v1(scale=0.25)), image(64)),
    "mobilenet_v2": (lambda: vision.mobilenet_v2(scale=0.25), image(64)),
    "mobilenet_v3_large": (lambda: vision.mobilenet_v3_large(scale=0.5), image(64)),
    "shufflenet_swish": (vision.shufflenet_v2_swish, image(64)),
    "squeezenet1_0": (vision.squeezenet1_0, image(96)),
    "googlenet": (vision.googlenet, image(224)),
    "inception_v3": (vision.inception_v3, image(96)),
    "shifted_windows": (architectures.ShiftedWindowTransformer, image(32)),
    "rotary_decoder": (architectures.RotaryDecoder, InputSpec([None, None], "int64", name="ids")),
    "style_transfer": (architectures.StyleTransfer, image(None)),
    "recurrent": (architectures.Recurrent, InputSpec([None, None, 6], name="x")),
    "encoder_layer": (lambda: paddle.nn.TransformerEncoderLayer(16, 2, 32), InputSpec([None, None, 16], name="x")),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_export_gives_paddles_answer(name, tmp_path):
    make, spec = NETWORKS[name]
    paddle.seed(0)
    report = p2o.export(make(), tmp_path / "out.onnx", input_spec=[spec], check=True, verify=True)
    assert report.verification.ok
    assert report.opset == 17
