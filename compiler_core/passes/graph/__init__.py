"""The passes that know nothing of the device.

Each has a file of its name, with its rules. Further rules of a large pass have files of their own, such as
recognize_norms.py and fuse_weights.py.
"""
