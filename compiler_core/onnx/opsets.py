"""Which version of its op a node means."""

from collections.abc import Iterable, Mapping

import onnx.defs
from onnx import NodeProto, OperatorSetIdProto

from ..metadef.onnx_defs import find_definition
from ..support.errors import PasslensError, UnsupportedError

OLDEST_OPSET = 7  # before it, ops broadcast by attributes
OWN_DOMAIN = "passlens"


def domain_of(proto: NodeProto | OperatorSetIdProto | onnx.FunctionProto) -> str:
    return "" if proto.domain == "ai.onnx" else proto.domain


def read_opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    opsets = {domain_of(each): each.version for each in imports}
    newest = onnx.defs.onnx_opset_version()
    if opsets.get("", 0) > newest:
        advice = "Upgrade the onnx package, or export at an older opset."
        raise UnsupportedError(f"opset {opsets['']}; the newest known is {newest}. {advice}")
    return opsets


def op_and_opset(node: NodeProto, opsets: Mapping[str, int]) -> tuple[str, int | None]:
    domain = domain_of(node)
    if domain == OWN_DOMAIN:
        return node.op_type, None
    if domain:
        return f"{domain}.{node.op_type}", min(max(opsets.get(domain, 1), 1), 2**31 - 1)
    if opsets.get("", 0) < 1:
        raise PasslensError(
            "the model names no opset for its standard ops: it is cut off, or lacks opset_import"
        )
    opset = opsets[""]
    if opset < OLDEST_OPSET and (later := find_definition(node.op_type, OLDEST_OPSET)):
        if later.since_version > opset:
            advice = "Upgrade the model with onnx.version_converter."
            raise UnsupportedError(
                f"{node.op_type} of opset {opset}; the oldest read is {OLDEST_OPSET}. {advice}"
            )
        opset = OLDEST_OPSET  # the op has not changed in between
    return node.op_type, opset
