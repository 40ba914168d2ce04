"""The words on a node and on an edge."""

from collections.abc import Mapping
from functools import lru_cache

from compiler_core.ir import CONSTANT, INPUT, OUTPUT, Dim, Graph, Node, Ref
from compiler_core.ir.printer import format_attribute
from compiler_core.metadef import Family, Registry, Trait

from .wiring import EFFECT

LONGEST = 30  # characters
LONGEST_SIZE = 12
HEAVY = (Family.ATTENTION, Family.CONVOLUTION, Family.MATRIX, Family.NORMALIZATION, Family.POOLING)
TELLING = (Family.CONTROL, *HEAVY, Family.ACTIVATION, Family.REDUCTION, Family.INDEXING, Family.ARITHMETIC)
TELLING_ATTRIBUTES = (
    "perm",
    "axis",
    "equation",
    "mode",
    "to_apply",
    "direction",
    "custom_call_target",
    "window",
)


def is_kernel(node: Node, registry: Registry) -> bool:
    """Whether its body is a few fused ops, and not a program of its own."""
    metadef = registry.find(node.op, node.opset)
    return metadef is not None and Trait.SEALED in metadef.op.traits and bool(node.bodies)


def fused_ops(node: Node) -> list[Node]:
    return [inner for body in node.bodies.values() for inner in body.operators]


def family_of(node: Node, registry: Registry) -> Family:
    """A fused kernel belongs with the heaviest op in it."""
    if is_kernel(node, registry) and (inside := [family_of(each, registry) for each in fused_ops(node)]):
        own = [family for family in inside if family is not Family.CONVERSION] or inside
        return next((family for family in HEAVY if family in inside), own[0])
    return registry.family(node)


def title_of(node: Node) -> str:
    if node.op in (INPUT, OUTPUT):
        return shorten(node.attrs.get("name", node.name), keep_end=True)
    return shorten(node.name if node.op == "Subgraph" else node.op.rpartition(".")[2])


def detail_of(node: Node, graph: Graph, registry: Registry, shows_weights: bool) -> str:
    """What tells this node from others of its op."""
    if is_kernel(node, registry):
        return shorten(" › ".join(title_of(inner) for inner in fused_ops(node)), LONGEST + 10)
    if node.bodies:
        return count(len(fused_ops(node)), "op") + " inside"
    if node.op == "CallSubgraph":
        name = str(node.attrs.get("prefix") or node.attrs.get("subgraph", ""))
        return shorten(name.rstrip("./"), keep_end=True)
    words = [_window(node, graph, registry), _conversion(node, registry), *_epilogue(node, registry)]
    return shorten(
        " · ".join(filter(None, words)) or _telling_attribute(node) or _scalar(node, graph, shows_weights)
    )


def summary_of(
    numbers: Mapping[str, int], examples: Mapping[str, Node], registry: Registry, width: int
) -> str:
    """As many of a group's ops as fit, the heaviest first: "8 MatMul · Softmax"."""

    def rank(op: str) -> tuple[int, int]:
        family = family_of(examples[op], registry)
        return TELLING.index(family) if family in TELLING else len(TELLING), -numbers[op]

    words: list[str] = []
    for op in sorted(numbers, key=rank):
        word = f"{numbers[op]:,} " * (numbers[op] > 1) + shorten(title_of(examples[op]), 24)
        if words and text_width(" · ".join([*words, word]), 11) > width:
            break
        words.append(word)
    return " · ".join(words)


def edge_label(tensors: tuple[Ref, ...], graph: Graph) -> str:
    tensors = tuple(ref for ref in tensors if ref.output != EFFECT) or tensors[:1]
    if len(tensors) > 1:
        return count(len(tensors), "tensor")
    outputs = graph[tensors[0].node].outputs
    if tensors[0].output == EFFECT:
        return "runs before"
    desc = outputs[tensors[0].output] if outputs else None
    if desc is None or desc.container or not desc.shape:
        return shorten(str(desc or ""), 44)
    label = shorten(f"{desc.dtype.short} {'×'.join(map(_size, desc.shape))}", 44)
    if desc.layout and len(desc.shape) > 1:
        return f"{label}\n{shorten(desc.layout)}"
    return label if desc.format.is_plain else f"{label}\n{desc.format}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shorten(text: str, longest: int = LONGEST, keep_end: bool = False) -> str:
    text = " ".join(text.split())
    if len(text) <= longest:
        return text
    if not keep_end:
        return text[: longest - 1] + "…"
    end = text[1 - longest :]
    return "…" + (end[end.index("/") :] if "/" in end[: longest // 2] else end)


def shorten_path(path: str, longest: int) -> str:
    """Its last parts, as many as fit whole."""
    parts = path.split("/")
    ends = ("/".join(parts[start:]) for start in range(1, len(parts)))
    return shorten(
        next((end for end in ends if len(end) <= longest), parts[-1] or path), longest, keep_end=True
    )


@lru_cache(maxsize=4096)
def text_width(text: str, font_size: float) -> int:
    """An estimate that is wide enough for the usual interface fonts."""
    widest = max(sum(map(_character_width, line)) for line in text.split("\n"))
    return 2 * round(widest * font_size / 2)  # even, so that a centred node lies on whole pixels


def _character_width(character: str) -> float:
    if character in " iljtfr.,:·/":
        return 0.36
    if character in "mwMW" or ord(character) > 0x2E00:
        return 1.0
    if character == "×":
        return 0.84
    return 0.72 if character.isupper() else 0.64 if character.isdigit() else 0.6


def _size(size: Dim) -> str:
    """A long name or formula would crowd out the other sizes. The inspector has it in full."""
    text = str(size)
    if not set(text) & set("+-*/"):
        return text if isinstance(size, int) else shorten(text, LONGEST_SIZE)
    return f"({text})" if len(text) <= LONGEST_SIZE else "(…)"


def _numbers(node: Node, name: str) -> tuple[object, ...]:
    value = node.attrs.get(name)
    return value if isinstance(value, tuple) else ()  # a broken node's may be anything


def _window(node: Node, graph: Graph, registry: Registry) -> str:
    sizes, strides = _numbers(node, "kernel_shape"), _numbers(node, "strides")
    if not sizes and "window" not in node.attrs and family_of(node, registry) is Family.CONVOLUTION:
        origins = [desc.origin for desc in graph.input_descs(node)[1:] if desc]
        filters = [origin.shape for origin in origins if origin.format.is_plain]
        sizes = next((shape[2:] for shape in filters if shape and len(shape) > 2), ())
    window = "×".join(map(str, sizes))
    if window and set(strides) - {1}:
        window += " /" + ",".join(map(str, strides if len(set(strides)) > 1 else strides[:1]))
    return window + (f" g{node.attrs['group']}" if window and node.attrs.get("group", 1) != 1 else "")


def _conversion(node: Node, registry: Registry) -> str:
    desc = node.outputs[0] if node.outputs else None
    if desc is None or family_of(node, registry) is not Family.CONVERSION:
        return ""
    if desc.layout and node.op.endswith("copy"):
        return f"to {desc.layout}"
    return f"to {desc.format if node.op.endswith('TransData') else desc.dtype}"


def _epilogue(node: Node, registry: Registry) -> list[str]:
    metadef = registry.find(node.op, node.opset)
    if metadef is None or "activation" not in metadef.schema.attributes:
        return []
    ports = zip(metadef.primitive.inputs, node.inputs, strict=False)
    residual = "+residual" if any(port.name == "Z" and ref for port, ref in ports) else ""
    words = [residual, str(node.attrs.get("activation", ""))]
    return words if metadef.op.family is Family.CONVOLUTION else words[::-1]  # in the order of computing


def _telling_attribute(node: Node) -> str:
    name = next((name for name in TELLING_ATTRIBUTES if name in node.attrs), None)
    return f"{name} {format_attribute(node.attrs[name])}" if name else ""


def _scalar(node: Node, graph: Graph, shows_weights: bool) -> str:
    """The constant of `x * 0.5` or of `Reshape(x, [1, -1])`."""
    weights = [graph[ref.node].weight for ref in node.inputs if ref and graph[ref.node].op == CONSTANT]
    if len(weights) != 1 or (desc := weights[0].desc).value is None:
        return ""
    if desc.dtype.is_float and not shows_weights:  # even a lone constant may be a learnt one
        return ""
    return format_attribute(weights[0]) if desc.elements <= (5 if desc.dtype.is_integer else 1) else ""
