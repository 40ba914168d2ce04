"""The architectures whose published latencies are in benchmarks/simulator/latencies.csv, by family.

Networks that share a building block are one family, so that none is predicted from a close relative.
"""

from functools import partial

from passlens.sample_graphs.built.mobilenet_v2 import mobilenet_v2
from passlens.sample_graphs.built.resnet import bottleneck, resnet
from passlens.sample_graphs.built.transformer_encoder import encoder

from . import classic, detectors, mobile, transformers
from .layers import Network, on_images

_resnet50 = partial(resnet, blocks=(3, 4, 6, 3))


def _efficientnet(width: float, depth: float, size: int) -> Network:
    return on_images(partial(mobile.efficientnet, width=width, depth=depth), size)


FAMILIES: dict[str, dict[str, Network]] = {
    "VGG": {"VGG16": on_images(classic.vgg16)},
    "ResNet": {
        "ResNet-18": resnet,
        "ResNet-34": partial(resnet, blocks=(3, 4, 6, 3)),
        "ResNet-50": partial(_resnet50, branch=bottleneck),
        "ResNet-152": partial(resnet, blocks=(3, 8, 36, 3), branch=bottleneck),
        "ResNeXt-50": partial(_resnet50, branch=partial(bottleneck, widen=2, groups=32)),
        "SE-ResNet-50": partial(_resnet50, branch=classic.excited_bottleneck),
    },
    "GoogLeNet": {
        "GoogLeNet": on_images(classic.googlenet),
        "GoogLeNet+input": on_images(classic.googlenet_with_transform),
    },
    "SqueezeNet": {"SqueezeNet-1.1": on_images(classic.squeezenet)},
    "MobileNet": {
        "MobileNetV1": on_images(mobile.mobilenet_v1),
        "MobileNetV2": mobilenet_v2,
        "MobileNetV3-L": on_images(mobile.mobilenet_v3_large),
    },
    "GhostNet": {"GhostNet": on_images(mobile.ghostnet)},
    "EfficientNet": {
        "EfficientNet-B0": _efficientnet(1, 1, 224),
        "EfficientNet-B1": _efficientnet(1, 1.1, 240),
        "EfficientNet-B3": _efficientnet(1.2, 1.4, 300),
        "EfficientNet-B5": _efficientnet(1.6, 2.2, 456),
        "EfficientNet-B7": _efficientnet(2, 3.1, 600),
        "EfficientNetV2-T": on_images(mobile.efficientnet_v2_t, 288),
    },
    "ConvNeXt": {"ConvNeXt-T": on_images(classic.convnext_tiny)},
    "YOLO": {
        "YOLOX-tiny": on_images(partial(detectors.yolox, width=24), 640),
        "YOLOX-s": on_images(partial(detectors.yolox, width=32), 640),
        "YOLOv8n": on_images(partial(detectors.yolov8, width=16), 640),
        "YOLOv8s": on_images(partial(detectors.yolov8, width=32), 640),
    },
    "ViT": {
        "ViT-B/16": on_images(partial(transformers.vit, width=768, heads=12)),
        "DeiT-S": on_images(partial(transformers.vit, width=384, heads=6)),
    },
    "BERT and GPT": {
        "BERT-base": encoder,
        "BERT-large": partial(encoder, layers=24, width=1024, heads=16, vocabulary=28996),
        "GPT-2": transformers.gpt2,
    },
}
NETWORKS = {name: network for family in FAMILIES.values() for name, network in family.items()}
FAMILY_OF = {name: family for family, networks in FAMILIES.items() for name in networks}
