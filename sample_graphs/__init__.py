"""Small models in ONNX's text format."""
