"""The code that every worker runs, perhaps in the user's own interpreter.

Like each adapter's worker/ folder, it needs only NumPy, and imports nothing of ours from outside those
folders. It keeps to what Python 3.8 can run, as ONNX Runtime 1.18 does.
"""
