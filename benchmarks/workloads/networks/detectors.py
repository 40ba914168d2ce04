"""YOLOX and YOLOv8, up to their boxes and scores. Neither has non-maximum suppression here."""

from passlens import ops
from passlens.sample_graphs.built._layers import channels_of, conv, max_pool, weight

from .layers import conv_silu

CLASSES, BINS = 80, 16


def _joined(*parts):
    return ops.concat(list(parts), axis=1)


def _doubled(x):
    return ops.resize(x, [*x.shape[:2], 2 * x.shape[2], 2 * x.shape[3]], "nearest")


def _bottleneck(x, first_size: int, shortcut: bool):
    y = conv_silu(conv_silu(x, channels_of(x), first_size), channels_of(x), 3)
    return x + y if shortcut else y


def _csp(x, channels: int, repeats: int = 1, shortcut: bool = False):
    y = conv_silu(x, channels // 2)
    for _ in range(repeats):
        y = _bottleneck(y, 1, shortcut)
    return conv_silu(_joined(y, conv_silu(x, channels // 2)), channels)


def _yolox_head(x, width: int):
    x = conv_silu(x, width)
    classes, boxes = (conv_silu(conv_silu(x, width, 3), width, 3) for _ in range(2))
    scores = ops.sigmoid(conv(boxes, 1)), ops.sigmoid(conv(classes, CLASSES))
    return _joined(conv(boxes, 4), *scores).flatten(2)


def yolox(image, width: int):
    """`width` is the stem's: 24 for tiny, and 32 for s."""
    x = _joined(*(image[:, :, row::2, column::2] for column in (0, 1) for row in (0, 1)))
    x = _csp(conv_silu(conv_silu(x, width, 3), 2 * width, 3, 2), 2 * width, 1, True)
    fine = _csp(conv_silu(x, 4 * width, 3, 2), 4 * width, 3, True)
    middle = _csp(conv_silu(fine, 8 * width, 3, 2), 8 * width, 3, True)
    x = conv_silu(conv_silu(middle, 16 * width, 3, 2), 8 * width)
    x = conv_silu(_joined(x, *(max_pool(x, size, 1, size // 2) for size in (5, 9, 13))), 16 * width)
    coarse = conv_silu(_csp(x, 16 * width), 8 * width)
    middle = conv_silu(_csp(_joined(_doubled(coarse), middle), 8 * width), 4 * width)
    fine = _csp(_joined(_doubled(middle), fine), 4 * width)
    middle = _csp(_joined(conv_silu(fine, 4 * width, 3, 2), middle), 8 * width)
    coarse = _csp(_joined(conv_silu(middle, 8 * width, 3, 2), coarse), 16 * width)
    return ops.concat([_yolox_head(x, 4 * width) for x in (fine, middle, coarse)], axis=2).transpose(1, 2)


def _c2f(x, channels: int, repeats: int = 1, shortcut: bool = False):
    parts = ops.chunk(conv_silu(x, channels), 2, axis=1)
    for _ in range(repeats):
        parts.append(_bottleneck(parts[-1], 3, shortcut))
    return conv_silu(_joined(*parts), channels)


def _yolov8_head(levels):
    def branch(width: int, channels: int):
        maps = [conv(conv_silu(conv_silu(x, width, 3), width, 3), channels) for x in levels]
        return ops.concat([each.flatten(2) for each in maps], axis=2)

    bins, scores = branch(4 * BINS, 4 * BINS), branch(max(channels_of(levels[0]), CLASSES), CLASSES)
    batch, _, anchors = bins.shape
    odds = ops.softmax(bins.reshape(batch, 4, BINS, anchors).permute([0, 3, 1, 2])).permute([0, 3, 2, 1])
    sides, centres = conv(odds, 1, biased=False).reshape(batch, 4, anchors), weight(1, 2, anchors)
    low, high = centres - sides[:, :2], centres + sides[:, 2:]
    return _joined(_joined((low + high) / 2, high - low) * weight(1, anchors), ops.sigmoid(scores))


def yolov8(image, width: int):
    """`width` is the stem's: 16 for n, and 32 for s."""
    x = _c2f(conv_silu(conv_silu(image, width, 3, 2), 2 * width, 3, 2), 2 * width, 1, True)
    fine = _c2f(conv_silu(x, 4 * width, 3, 2), 4 * width, 2, True)
    middle = _c2f(conv_silu(fine, 8 * width, 3, 2), 8 * width, 2, True)
    pools = [conv_silu(_c2f(conv_silu(middle, 16 * width, 3, 2), 16 * width, 1, True), 8 * width)]
    for _ in range(3):
        pools.append(max_pool(pools[-1], 5, 1, 2))
    coarse = conv_silu(_joined(*pools), 16 * width)
    middle = _c2f(_joined(_doubled(coarse), middle), 8 * width)
    fine = _c2f(_joined(_doubled(middle), fine), 4 * width)
    middle = _c2f(_joined(conv_silu(fine, 4 * width, 3, 2), middle), 8 * width)
    coarse = _c2f(_joined(conv_silu(middle, 8 * width, 3, 2), coarse), 16 * width)
    return _yolov8_head([fine, middle, coarse])
