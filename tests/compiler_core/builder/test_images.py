"""Convolutions, pools and resizing, against loops that are written from their definitions."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from passlens import ops
from tests.helpers.building import assert_all_give, assert_gives, floats

IMAGE = floats(2, 7, 8, 4)  # NHWC


def windows(x, size, stride, dilation, padding, fill=0):
    """Batch × places... × channels × window..."""
    x = np.pad(x, [(0, 0), *np.reshape(padding, (-1, 2)), (0, 0)], constant_values=fill)
    spans = [(k - 1) * d + 1 for k, d in zip(size, dilation, strict=True)]
    view = sliding_window_view(x, spans, range(1, x.ndim - 1))
    return view[tuple(slice(None, None, step) for step in (1, *stride, 1, *dilation))]


def convolved(x, filter, stride, dilation, padding, groups=1):
    axes = x.ndim - 2
    parts = zip(np.split(x, groups, -1), np.split(filter, groups, -1), strict=True)
    products = [
        np.tensordot(
            windows(part, f.shape[:axes], stride, dilation, padding), np.moveaxis(f, -2, 0), axes + 1
        )
        for part, f in parts
    ]
    return np.concatenate(products, -1)


@pytest.mark.parametrize("groups", [1, 2])
def test_conv2d_in_both_layouts(groups):
    filter, bias, window = floats(3, 2, 4 // groups, 6), floats(6), ((2, 1), (1, 2), (0, 1, 2, 3))

    def oracle(x):
        return convolved(x, filter, *window, groups) + bias

    def channels_second(x):
        layouts = {"input_layout": "NCHW", "filter_layout": "FCRS"}
        y = ops.conv2d(x.permute(0, 3, 1, 2), filter.transpose(3, 2, 0, 1), *window, groups, bias, **layouts)
        return y.permute(0, 2, 3, 1)

    pairs = [(lambda x: ops.conv2d(x, filter, *window, groups, bias), oracle), (channels_second, oracle)]
    assert_all_give(pairs, IMAGE, symbolic=[7])
    assert_all_give(pairs, IMAGE, precision="fp16", tolerance=2e-2)


def test_conv3d():
    window = (1, 2, 1), (2, 1, 1), (1, 0, 0, 2, 1, 1)
    x, filter = floats(1, 5, 6, 4, 2), floats(2, 3, 2, 2, 3)
    assert_gives(lambda x, f: ops.conv3d(x, f, *window), lambda x, f: convolved(x, f, *window), x, filter)


def test_conv2d_transpose():
    def oracle(x, filter):
        y = np.zeros((2, 6 * 2 + 3 + 1, 7 * 3 + 3, 5), np.float32)
        for row, column in np.ndindex(3, 2):
            y[:, row : row + 13 : 2, 2 * column : 2 * column + 22 : 3] += x @ filter[row, column].T
        return y[:, 1:, 2:-1] + floats(5)

    def forward(x, filter):
        return ops.conv2d_transpose(x, filter, (2, 3), (1, 2), (1, 0, 2, 1), (1, 0), floats(5))

    assert_gives(forward, oracle, IMAGE, floats(3, 2, 5, 4))


def test_pools():
    def pooled(reduce, fill, dilation=(1, 1), padding=(1, 1, 0, 0)):
        return lambda x: reduce(windows(x, (3, 3), (2, 2), dilation, padding, fill), (-2, -1))

    pairs = [
        (lambda x: ops.max_pool2d(x, 3, 2, (1, 2), (1, 0)), pooled(np.max, -np.inf, (1, 2))),
        (lambda x: ops.max_pool2d(x, 3, 2, ceil_mode=True), pooled(np.max, -np.inf, padding=(0, 0, 0, 1))),
        (lambda x: ops.avg_pool2d(x, (3, 3), 2, padding=(1, 0)), pooled(np.mean, 0)),
        (lambda x: ops.avg_pool2d(x, 3, 2, padding=(1, 0), count_boundary=False), pooled(np.nanmean, np.nan)),
        (ops.global_avg_pool2d, lambda x: x.mean((1, 2), keepdims=True)),
    ]
    assert_all_give(pairs, IMAGE)


def interpolated(image, rows, columns, order=1):
    """An HWC image on a grid of places."""
    grid = np.meshgrid(rows, columns, np.arange(image.shape[-1]), indexing="ij")
    return ndimage.map_coordinates(image, grid, order=order, mode="nearest")


@pytest.mark.parametrize("aligned", [False, True])
def test_roi_align(aligned):
    def region(x, image, *box):
        left, top, right, bottom = np.array(box) / 2 - aligned / 2
        rows = top + (np.arange(4) + 0.5) * (bottom - top) / 4
        columns = left + (np.arange(6) + 0.5) * (right - left) / 6
        return interpolated(x[int(image)], rows, columns).reshape(2, 2, 3, 2, 4).mean((1, 3))

    assert_gives(
        lambda x, rois: ops.roi_align(x, rois, 2, 3, 0.5, 2, aligned),
        lambda x, rois: np.stack([region(x, *roi) for roi in rois]),
        IMAGE,
        np.float32([[1, 2, 1, 11, 9], [0, 0, 3, 6.5, 12]]),
    )


def test_roi_align_takes_the_greatest_weighted_pixel(monkeypatch):
    monkeypatch.delattr(
        "onnx.reference.ReferenceEvaluator"
    )  # its loops in Python are too slow to fall back on

    def shares(start, stop, samples, size):
        """Of each pixel in each sample along one axis, as bins × samples of a bin × pixels."""
        places = start + (np.arange(samples) + 0.5) * (stop - start) / samples
        return np.maximum(1 - abs(places[:, None] - np.arange(size)), 0).reshape(-1, 2, size)

    def oracle(x):
        weighted = np.einsum("ash,btw,hwc->abcsthw", shares(1, 5.5, 4, 7), shares(0.5, 6, 6, 8), x[1])
        return np.float32(weighted.max((3, 4, 5, 6)))[None]

    rois = [[1, 0.5, 1, 6, 5.5]]
    assert_gives(lambda x: ops.roi_align(x, rois, 2, 3, sampling_ratio=2, mode="MAX"), oracle, abs(IMAGE))


def test_antialiased_resize_widens_its_filter_where_it_shrinks():
    def triangle(old, new):
        """As a matrix; the edge is repeated."""
        taps, width = np.arange(-old, 2 * old), max(old / new, 1)
        centres = (np.arange(new) + 0.5) * old / new - 0.5
        weights = np.maximum(1 - abs(centres[:, None] - taps) / width, 0)
        return np.float32(weights / weights.sum(1, keepdims=True) @ np.eye(old)[taps.clip(0, old - 1)])

    def pair(height, width):
        return (
            lambda x: ops.resize(x, [2, height, width, 4], antialias=True),
            lambda x: np.einsum("ah,bw,nhwc->nabc", triangle(7, height), triangle(8, width), x),
        )

    assert_all_give([pair(3, 2), pair(2, 13)], IMAGE)


def test_resize():
    def centres(old, new):
        return (np.arange(new) + 0.5) * old / new - 0.5

    def cubic(old, new):
        """Keys' kernel with a = -0.75, as a matrix; the edge is repeated."""
        taps = np.arange(-2, old + 2)
        d = abs(centres(old, new)[:, None] - taps)
        weights = np.select([d < 1, d < 2], [1.25 * d**3 - 2.25 * d**2 + 1, -0.75 * (d - 1) * (d - 2) ** 2])
        return np.float32(weights @ np.eye(old)[taps.clip(0, old - 1)])

    def resized(*args, **options):
        def forward(x):
            return ops.resize(x.permute(0, 3, 1, 2), [2, 4, 14, 4], *args, **options).permute(0, 2, 3, 1)

        return forward

    def sampled(*args):
        return lambda x: np.stack([interpolated(image, *args) for image in x])

    pairs = [
        (resized(), sampled(centres(7, 14), centres(8, 4))),
        (resized(align_corners=True), sampled(np.linspace(0, 6, 14), np.linspace(0, 7, 4))),
        (lambda x: ops.resize(x, [2, 14, 24, 4], "nearest"), lambda x: x.repeat(2, 1).repeat(3, 2)),
        (resized("bicubic"), lambda x: np.einsum("ah,bw,nhwc->nabc", cubic(7, 14), cubic(8, 4), x)),
    ]
    assert_all_give(pairs, IMAGE)
