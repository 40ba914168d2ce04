"""PyTorch: the steps of `torch.compile` with Inductor, and its own ONNX exporter.

    worker/ ─► recording.py ─► graphs.py ─► stages.py ─► program.py
    runs torch   its JSON        our nodes     rewrites     what triage runs

torch is imported only in worker/. A recording can be opened without it.
"""

INDUCTOR = "inductor"
