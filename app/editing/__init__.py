"""The live editor, which compiles ONNX text, and `--watch`, which follows files."""
