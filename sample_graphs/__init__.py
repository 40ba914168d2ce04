"""The samples, and the lessons and bugs. A sample has the name of its file or folder, whatever its group.

models/           ONNX text
built/            scripts for the builder
other_compilers/  a folder of steps for each sample
broken/           ONNX text that fails validation
"""
