"""The long tail: standard and ONNX Runtime ops that have no native version."""

from ..metadef import MetaDef


def find_on_host(op: str, opset: int) -> MetaDef | None:
    return None
