"""ONNX Runtime, onnxscript, onnxslim and onnxoptimizer, each run in a worker process."""
