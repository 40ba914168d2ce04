"""Which device holds a tensor.

Each tensor lives on one device, and a node reads only those of its own. A collective is the exception: it
names the devices of its inputs and outputs in two attributes. Weights are loaded wherever they are read.
"""

from collections.abc import Mapping

from .graph import Node, Ref

FROM, TO = "from_devices", "to_devices"  # operands take these in turn, and begin again at the end
MOST_DEVICES = 64


def is_collective(node: Node) -> bool:
    return FROM in node.attrs and TO in node.attrs


def devices_of(node: Node) -> tuple[int, ...]:
    """All that take part in it."""
    return tuple(sorted({*node.attrs[FROM], *node.attrs[TO]})) if is_collective(node) else (node.device,)


def input_device(node: Node, index: int) -> int:
    return _in_turn(node.attrs[FROM], index) if is_collective(node) else node.device


def output_device(node: Node, index: int) -> int:
    if is_collective(node):
        return _in_turn(node.attrs[TO], index)
    if "result_devices" in node.attrs:  # a call of a subgraph that works on several
        return _in_turn(node.attrs["result_devices"], index)
    for body in node.bodies.values():  # its outputs are the last results of its nested graph
        if (from_end := len(node.tensor_names) - index) <= len(body.outputs):
            return device_of(body.results[-from_end], body.nodes)
    return node.device


def device_of(ref: Ref, nodes: Mapping[int, Node]) -> int:
    return output_device(nodes[ref.node], ref.output)


def _in_turn(devices: tuple[int, ...], index: int) -> int:
    return devices[index % len(devices)]
