"""Reads Caffe's networks into ONNX's ops, without Caffe.

.prototxt   ─► definition.py ─┐
                              ├─► network.py ─► Graph      layers.py and windows.py translate each layer
.caffemodel ─► blobs.py ──────┘
"""
