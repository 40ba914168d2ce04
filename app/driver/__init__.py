"""The compilation itself (compilation.py): it runs a compiler on a source, and executes its steps."""
