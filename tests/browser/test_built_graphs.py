"""A built graph in the page."""

from passlens import Graph, ops


def test_the_inspector_shows_a_nodes_line_and_scope(show):
    with Graph("block") as g, g.scope("encoder"), g.scope("dense"):
        g.output(ops.relu(g.input("x", "float32", [2, 8])))
    tab = show(g)
    tab.at("import")
    tab.click("node:encoder/dense/Relu_1")
    tab.shows(".inspector-head", "encoder/dense")
    tab.shows(".inspector-head", "test_built_graphs.py:8")
