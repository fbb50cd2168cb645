"""The class that PaddleX builds for each `model_type`, and the inputs that its predictor gives it."""

from typing import NamedTuple

CONFIG = "config.json"
WEIGHTS = "model.safetensors"

Shape = tuple[int | None, ...]


class Family(NamedTuple):
    task: str  # the package under `paddlex.inference.models`
    class_name: str
    image: Shape  # channels, height and width, unless inference.yml states others; None where the predictor varies it
    inputs: tuple[str, ...] = ("x",)  # as PaddleX's saved graphs name them, in the order in which the class takes them


_ANY_SIZE = (3, None, None)
_TEXT_LINE = (3, 48, None)
_DETECTOR_INPUTS = ("im_shape", "image", "scale_factor")

FAMILIES = {
    "pp_ocrv5_mobile_det": Family("text_detection", "PPOCRV5MobileDet", _ANY_SIZE),
    "pp_ocrv5_server_det": Family("text_detection", "PPOCRV5ServerDet", _ANY_SIZE),
    "pp_ocrv6_small_det": Family("text_detection", "PPOCRV6SmallDet", _ANY_SIZE),
    "pp_ocrv6_medium_det": Family("text_detection", "PPOCRV6MediumDet", _ANY_SIZE),
    "pp_ocrv5_mobile_rec": Family("text_recognition", "PPOCRV5MobileRec", _TEXT_LINE),
    "pp_ocrv5_server_rec": Family("text_recognition", "PPOCRV5ServerRec", _TEXT_LINE),
    "pp_ocrv6_small_rec": Family("text_recognition", "PPOCRV6SmallRec", _TEXT_LINE),
    "pp_ocrv6_tiny_rec": Family("text_recognition", "PPOCRV6TinyRec", _TEXT_LINE),
    "pp_lcnet": Family("image_classification", "PPLCNet", _ANY_SIZE),
    "hgnet_v2": Family("image_classification", "HGNetV2ForImageClassification", _ANY_SIZE),
    "rt_detr": Family("object_detection", "RTDETR", (3, 640, 640), _DETECTOR_INPUTS),
    "pp_doclayout_v2": Family("object_detection", "PPDocLayoutV2", (3, 800, 800), _DETECTOR_INPUTS),
    "pp_doclayout_v3": Family("object_detection", "PPDocLayoutV3", (3, 800, 800), _DETECTOR_INPUTS),
    "slanet": Family("table_structure_recognition", "SLANet", _ANY_SIZE),
    "slanext": Family("table_structure_recognition", "SLANeXt", (3, 512, 512)),
    "uvdoc": Family("image_unwarping", "UVDocNet", _ANY_SIZE, ("image",)),
    "pp_formulanet": Family("formula_recognition", "PPFormulaNet", (1, 768, 768)),
}
