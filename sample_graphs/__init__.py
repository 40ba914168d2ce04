"""The samples, as ONNX text or builder files, and the lessons and bugs."""
