"""A tool that misbehaves as a test asks it to."""

OPTIMIZER = """
import os, time

def get_fuse_and_elimination_passes():
    return ["nop", "eliminate_identity", "fuse_bn_into_conv"]

def optimize(model, passes):
    if "eliminate_identity" in passes:
        {statement}
    return model
"""


def install_broken_optimizer(folder, monkeypatch, statement):
    """Gives workers an onnxoptimizer that runs this statement in its pass eliminate_identity."""
    (folder / "onnxoptimizer.py").write_text(OPTIMIZER.format(statement=statement))
    monkeypatch.setenv("PYTHONPATH", str(folder))
