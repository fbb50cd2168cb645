"""OpenCV's `dnn` module."""

from .runtime import Array, Feeds, Runtime, Session


def load(path: str, _scratch: str) -> Session:
    import cv2

    net = cv2.dnn.readNetFromONNX(path)

    def run(names: list[str], feeds: Feeds) -> list[Array]:
        for name, array in feeds.items():
            net.setInput(cv2.Mat(array, wrap_channels=False), name)
        return [net.forward(name) for name in names]

    return run


RUNTIME = Runtime("OpenCV", modules=("cv2",), install="opencv-python-headless", load=load)
