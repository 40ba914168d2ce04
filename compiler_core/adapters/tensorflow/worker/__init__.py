"""Runs where TensorFlow and tf2onnx are installed, and imports nothing of ours from outside the workers."""
