"""Runs other people's compilers in worker processes. All adapters share this.

child/ is the worker's own side. It calls the jobs in `ADAPTER/worker/for_TOOL.py`.
"""
