"""ONNX Runtime, onnxscript, onnxslim and onnxoptimizer, each run in a worker process.

tools.py        chooses a tool's Capture: levels.py for ONNX Runtime, optimizers.py for the others
executors.py    runs any ONNX file in ONNX Runtime, by way of runtime.py
worker/         is the code that runs beside the tool, by way of ../workers/
"""
