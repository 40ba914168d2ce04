"""Branches that part and join again: `elide_copies` drops two of its three copies."""

from passlens import Graph, ops
from passlens.sample_graphs.built._layers import conv, max_pool

with Graph("split_and_concat") as graph:
    x = graph.input("x", "float32", [1, 32, 28, 28])
    # An Inception module. Each branch can write its channels where the Concat would put them.
    branches = [ops.relu(conv(x, 32)), ops.relu(conv(x, 32, 3)), max_pool(x, 3, 1, 1)]
    y = conv(ops.concat(branches, axis=1), 64)
    # A cross-stage block. The halves are views, so `kept` already has a place, and this Concat must copy it.
    kept, changed = ops.chunk(y, 2, axis=1)
    graph.output(y=conv(ops.concat([kept, ops.relu(conv(changed, 32, 3))], axis=1), 32))
