"""Sonos's tract."""

from .runtime import Runtime, Session, by_position


def load(path: str, _scratch: str) -> Session:
    import tract

    runnable = tract.onnx().load(path).into_model().into_runnable()
    return by_position(path, lambda inputs: [value.to_numpy().copy() for value in runnable.run(inputs)])


RUNTIME = Runtime("tract", modules=("tract",), install="tract", load=load)
