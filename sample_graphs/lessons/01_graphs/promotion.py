"""The builder writes the Cast."""

from passlens import Graph

with Graph("promotion") as g:
    halves = g.input("halves", "float16", [2, 3])
    floats = g.input("floats", "float32", [3])
    g.output(y=halves + floats)
