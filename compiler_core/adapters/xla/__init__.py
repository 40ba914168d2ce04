"""XLA: its dumps, which need no JAX, and `jax.jit` in a worker.

dumps.py ─► worker/hlo_text.py ─► instances.py ─► identity.py ─► stages.py ─► steps
                                                  memory.py reads the buffer assignment
program.py has a worker compile a script, and reads its dumps in the same way.
"""
