"""The files of Huawei's Graph Engine and of the chips that it compiles for.

graphs    files ─► text or om ─► records ─► graph, kernels ─► edges, memory      start with dumps.py
tensors   tensor_dumps, layouts ─► pairing
"""
