"""Resizing, one axis at a time: each output element is a weighted sum of a few inputs along the axis."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, floor
from typing import Any

import numpy as np

from ..ir import UNKNOWN, Array, Dim, Shape, TensorDesc
from ..ir.dims import is_static
from ..metadef import Family, InferenceError, Op, Site, one_of
from ..support.errors import UnsupportedError
from .operands import FLAG, IMAGE_FORMATS, axes_of, ints, is_before, require_count, resized

REMOVED_MODE = "tf_half_pixel_for_nn"  # in opsets 11 and 12 only
COORDINATE_MODES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
    REMOVED_MODE,
)
TIE = 1e-6  # this near to a half, a coordinate is taken to have missed it by rounding
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5 - TIE),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5 + TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class _Axis:
    index: int
    before: int
    after: int
    scale: float
    crop: tuple[float, float] = (0.0, 1.0)

    def coordinates(self, mode: str) -> Any:
        """Where each output element lies in the input. In float32, as runtimes break ties in that."""
        x, scale, last = np.arange(self.after, dtype=np.float32), self.scale, self.before - 1
        match mode:
            case "asymmetric":
                return x / scale
            case "tf_half_pixel_for_nn":
                return (x + 0.5) / scale
            case "align_corners":
                return x * last / max(self.after - 1, 1)
            case "tf_crop_and_resize" if self.after > 1:
                return self.crop[0] * last + x * (self.crop[1] - self.crop[0]) * last / (self.after - 1)
            case "tf_crop_and_resize":
                return x + sum(self.crop) / 2 * last
            case "pytorch_half_pixel" if self.after == 1:
                return x
            case "half_pixel_symmetric":
                covered = np.float32(self.after) / (np.float32(scale) * self.before)
                return self.before / 2 * (1 - covered) + (x + 0.5) / scale - 0.5
        return (x + 0.5) / scale - 0.5

    def along(self, values: Array, rank: int) -> Array:
        return values.reshape(-1, *(1,) * (rank - 1 - self.index))


def _scaled(size: Dim, scale: float) -> Dim:
    if not 0 < scale < np.inf:
        raise InferenceError(f"a scale is {scale}", where="scales", expected="above 0", actual=scale)
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(scale))
    numerator, denominator = scale.as_integer_ratio()
    return size * numerator // denominator if denominator <= 64 else UNKNOWN  # else float32 would round it


def _fitted(site: Site, before: tuple[int, ...], wanted: tuple[int, ...]) -> tuple[list[int], list[float]]:
    """The sizes and scales that come of asking for sizes."""
    scales = [size / max(old, 1) for size, old in zip(wanted, before, strict=True)]
    if site["keep_aspect_ratio_policy"] == "stretch":
        return list(wanted), scales
    scale = min(scales) if site["keep_aspect_ratio_policy"] == "not_larger" else max(scales)
    return [floor(scale * old + 0.5) for old in before], [scale] * len(before)


def _axes(site: Site, rank: int) -> tuple[int, ...]:
    return axes_of(site["axes"] or range(rank), rank)


def _result(site: Site, x: TensorDesc, scales: TensorDesc | None, sizes: TensorDesc | None) -> TensorDesc:
    scales, sizes = (None if desc and desc.shape == (0,) else desc for desc in (scales, sizes))
    given = [desc for desc in (scales, sizes) if desc]
    if not given or (len(given) == 2 and all(desc.is_static for desc in given)):
        raise InferenceError(
            "exactly one of scales and sizes must be given", where="scales", actual=len(given)
        )
    axes = _axes(site, x.rank)
    before = tuple(x.dims[axis] for axis in axes)
    after: Shape = (UNKNOWN,) * len(axes)
    if len(given) == 1 and given[0].is_static:
        require_count(given[0].elements, len(axes), "sizes" if sizes else "scales", "one entry for each axis")
    if scales and scales.constant is not None:
        after = tuple(map(_scaled, before, scales.constant.ravel().tolist()))
    elif sizes and (wanted := sizes.integers):
        if site.get("keep_aspect_ratio_policy", "stretch") == "stretch":
            after = wanted
        elif is_static(before) and is_static(wanted):
            after = tuple(_fitted(site, before, wanted)[0])
    changed = dict(zip(axes, after, strict=True))
    return resized(x, tuple(changed.get(axis, size) for axis, size in enumerate(x.dims)))


def _plan(site: Site, x: Array, roi: Array | None, scales: Array | None, sizes: Array | None) -> list[_Axis]:
    axes = _axes(site, x.ndim)
    before = tuple(x.shape[axis] for axis in axes)
    after: list[Any]
    if sizes is not None and sizes.size:
        after, factors = _fitted(site, before, ints(sizes))
    else:
        factors = [] if scales is None else scales.ravel().tolist()
        after = list(map(_scaled, before, factors))
    crops = [(0.0, 1.0)] * len(axes)
    if roi is not None and roi.size and site["coordinate_transformation_mode"] == "tf_crop_and_resize":
        crops = list(zip(*roi.reshape(2, -1).tolist(), strict=True))
    plan = [_Axis(*each) for each in zip(axes, before, after, factors, crops, strict=True)]
    return [axis for axis in plan if axis.scale != 1 or axis.crop != (0, 1)]


def _nearest(x: Array, axis: _Axis, coordinates: Array, rounding: str) -> Array:
    nearest = ROUNDINGS[rounding](coordinates.astype(np.float64))
    return x.take(nearest.astype(np.intp), axis.index, mode="clip")


def _interpolated(site: Site, x: Array, axis: _Axis, coordinates: Array) -> Any:
    if x.dtype.kind != "f":
        raise UnsupportedError("interpolating integers")
    squeeze = min(axis.scale, 1) if site["antialias"] and axis.scale else 1  # widens the filter
    reach = ceil((2 if site["mode"] == "cubic" else 1) / squeeze)
    taps = np.floor(coordinates).astype(np.intp) + np.arange(1 - reach, reach + 1)[:, None]
    distance = np.abs(taps - coordinates) * squeeze
    weights = (
        _cubic(distance, site["cubic_coeff_a"]) if site["mode"] == "cubic" else np.maximum(1 - distance, 0)
    )
    if site["exclude_outside"]:
        weights = weights * ((taps >= 0) & (taps < axis.before))
    weights = (weights / weights.sum(0)).astype(x.dtype)
    pairs = zip(taps, weights, strict=True)
    return sum(x.take(tap, axis.index, mode="clip") * axis.along(weight, x.ndim) for tap, weight in pairs)


def _cubic(distance: Array, a: float) -> Array:
    """Keys' cubic convolution kernel (1981)."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _upsampled(site: Site, x: Array, scales: Array) -> Array:
    """Upsample, and Resize before opset 11: one way to map coordinates, and one to round them."""
    for axis in _plan(site, x, None, scales, None):
        coordinates = axis.coordinates("asymmetric")
        if site["mode"] == "nearest":
            x = _nearest(x, axis, coordinates, "ceil" if axis.scale < 1 else "floor")
        else:
            x = _interpolated(site, x, axis, coordinates)
    return x


class Resize(Op):
    """Scales axes, by the nearest element or by linear or cubic interpolation."""

    family = Family.POOLING
    ranges = {
        "mode": one_of("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": one_of(*COORDINATE_MODES),
        "nearest_mode": one_of(*ROUNDINGS),
        "keep_aspect_ratio_policy": one_of("stretch", "not_larger", "not_smaller"),
        "antialias": FLAG,
        "exclude_outside": FLAG,
    }
    formats = {"X": IMAGE_FORMATS}

    def infer(
        self,
        site: Site,
        x: TensorDesc,
        roi: TensorDesc | None = None,
        scales: TensorDesc | None = None,
        sizes: TensorDesc | None = None,
    ) -> TensorDesc:
        return _result(site, x, roi if is_before(site, 11) else scales, sizes)  # scales came second then

    def evaluate(
        self,
        site: Site,
        x: Array,
        roi: Array | None = None,
        scales: Array | None = None,
        sizes: Array | None = None,
    ) -> Array:
        if is_before(site, 11) and roi is not None:
            return _upsampled(site, x, roi)
        mode, outside = site["coordinate_transformation_mode"], np.array(False)
        for axis in _plan(site, x, roi, scales, sizes):
            coordinates = axis.coordinates(mode)
            if site["mode"] == "nearest":
                x = _nearest(x, axis, coordinates, site["nearest_mode"])
            else:
                x = _interpolated(site, x, axis, coordinates)
            if mode == "tf_crop_and_resize":
                outside = outside | axis.along((coordinates < 0) | (coordinates > axis.before - 1), x.ndim)
        return np.where(outside, site["extrapolation_value"], x) if outside.any() else x


class Upsample(Op):
    """The forerunner of Resize."""

    family = Family.POOLING
    deprecated = "Use Resize, with asymmetric coordinates."
    ranges = {"mode": one_of("nearest", "linear")}

    def infer(self, site: Site, x: TensorDesc, scales: TensorDesc | None = None) -> TensorDesc:
        return _result(site, x, scales or TensorDesc.of(np.array(site["scales"], np.float32)), None)

    def evaluate(self, site: Site, x: Array, scales: Array | None = None) -> Array:
        return _upsampled(site, x, np.array(site["scales"], np.float32) if scales is None else scales)
