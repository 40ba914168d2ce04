"""The code that runs in a worker process, perhaps in the user's own interpreter.

It imports nothing of ours but workers/child/, and needs only NumPy and the tool that it is asked for.
It keeps to what Python 3.8 can run, as ONNX Runtime 1.18 does.
"""
