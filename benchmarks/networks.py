"""The architectures whose latencies the devices are fitted to. BatchNorm is folded, as exporters leave it."""

from collections.abc import Callable
from functools import partial

from network_builder import Builder, Value
from onnx import TensorProto

Network = Callable[[Builder, int], list[Value]]
Branch = Callable[[Builder, Value, int, int], Value]  # of a residual block, from its width and stride


def resnet(b: Builder, batch: int, blocks: tuple[int, ...], branch: Branch) -> list[Value]:
    x = b.pool(b.relu(b.conv(b.input("image", (batch, 3, 224, 224)), 64, 7, 2)), 3, 2, 1)
    for stage, repeats in enumerate(blocks):
        for block in range(repeats):
            stride = 2 if stage and not block else 1
            y = branch(b, x, 64 << stage, stride)
            skip = x if stride == 1 and x.channels == y.channels else b.conv(x, y.channels, 1, stride)
            x = b.relu(b.op("Add", y, skip))
    return [b.classifier(x)]


def basic(b: Builder, x: Value, width: int, stride: int) -> Value:
    return b.conv(b.relu(b.conv(x, width, 3, stride)), width, 3)


def bottleneck(b: Builder, x: Value, width: int, stride: int, widen: int = 1, groups: int = 1) -> Value:
    y = b.relu(b.conv(x, widen * width, 1))
    return b.conv(b.relu(b.conv(y, y.channels, 3, stride, groups)), 4 * width, 1)


def mobilenet_v2(b: Builder, batch: int) -> list[Value]:
    def relu6(x: Value) -> Value:
        return b.op("Clip", x, 0.0, 6.0)

    x = relu6(b.conv(b.input("image", (batch, 3, 224, 224)), 32, 3, 2))
    stages = [
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ]
    for expansion, channels, repeats, stride in stages:
        for block in range(repeats):
            y = relu6(b.conv(x, expansion * x.channels, 1)) if expansion > 1 else x
            y = b.conv(relu6(b.conv(y, y.channels, 3, 1 if block else stride, y.channels)), channels, 1)
            x = b.op("Add", x, y) if block else y
    return [b.classifier(relu6(b.conv(x, 1280, 1)))]


def vgg16(b: Builder, batch: int) -> list[Value]:
    x = b.input("image", (batch, 3, 224, 224))
    for channels, repeats in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(repeats):
            x = b.relu(b.conv(x, channels, 3))
        x = b.pool(x, 2, 2)
    x = b.op("Flatten", x, channels=512 * 7 * 7)
    return [b.gemm(b.relu(b.gemm(b.relu(b.gemm(x, 4096)), 4096)), 1000)]


def attention(b: Builder, x: Value, heads: int, mask: Value | None = None) -> Value:
    size = x.channels // heads

    def project(*order: int) -> Value:
        return b.op("Transpose", b.op("Reshape", b.linear(x, x.channels), [0, 0, heads, size]), perm=order)

    scores = b.op("Div", b.op("MatMul", project(0, 2, 1, 3), project(0, 2, 3, 1)), size**0.5)
    weights = b.op("Softmax", b.op("Add", scores, mask) if mask else scores, axis=-1)
    y = b.op("Transpose", b.op("MatMul", weights, project(0, 2, 1, 3)), perm=(0, 2, 1, 3))
    return b.linear(b.op("Reshape", y, [0, 0, x.channels]), x.channels)


def feed_forward(b: Builder, x: Value) -> Value:
    return b.linear(b.gelu(b.linear(x, 4 * x.channels)), x.channels)


def vit(b: Builder, batch: int, width: int, heads: int) -> list[Value]:
    patches = b.conv(b.input("image", (batch, 3, 224, 224)), width, 16, 16, pad=0)
    x = b.op("Transpose", b.op("Reshape", patches, [0, 0, -1]), perm=(0, 2, 1))
    x = b.op("Concat", b.op("Expand", b.weight(1, 1, width), [batch, 1, width]), x, axis=1, channels=width)
    x = b.op("Add", x, b.weight(1, 197, width))
    for _ in range(12):
        x = b.op("Add", x, attention(b, b.layer_norm(x), heads))
        x = b.op("Add", x, feed_forward(b, b.layer_norm(x)))
    return [b.gemm(b.op("Gather", b.layer_norm(x), 0, axis=1), 1000)]


def bert_base(b: Builder, batch: int, length: int = 512) -> list[Value]:
    ids, types, keep = (
        b.input(name, (batch, length), TensorProto.INT64) for name in ("ids", "types", "keep")
    )
    x = b.op(
        "Add",
        b.op("Gather", b.weight(30522, 768), ids),
        b.op("Gather", b.weight(2, 768), types),
        channels=768,
    )
    x = b.layer_norm(b.op("Add", x, b.weight(1, length, 768)))
    kept = b.op("Cast", b.op("Unsqueeze", keep, [1, 2]), to=TensorProto.FLOAT)
    mask = b.op("Mul", b.op("Sub", 1.0, kept), -10000.0)
    for _ in range(12):
        x = b.layer_norm(b.op("Add", attention(b, x, 12, mask), x))
        x = b.layer_norm(b.op("Add", feed_forward(b, x), x))
    return [b.linear(x, 2)]


NETWORKS: dict[str, Network] = {
    "ResNet-18": partial(resnet, blocks=(2, 2, 2, 2), branch=basic),
    "ResNet-50": partial(resnet, blocks=(3, 4, 6, 3), branch=bottleneck),
    "MobileNetV2": mobilenet_v2,
    "VGG16": vgg16,
    "ViT-B/16": partial(vit, width=768, heads=12),
    "BERT-base": bert_base,
}
