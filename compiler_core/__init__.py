"""The compiler. It knows no device and no browser.

Start with pipeline.py, which runs the passes and yields the steps of a trace (trace.py).

    triage/  strategies/        finding a wrong rewrite; searches that replace a pass's decision
    adapters/                   other compilers' dumps, as steps
    passes/  backend/           the passes and their rules; the algorithms behind the device passes
    rewrite/                    patterns, rules, and the editor that records each change
    execute/  onnx/  builder/   running graphs; import and export; building graphs in Python
    ops/  metadef/              the ops; how an op is defined and checked
    ir/  support/               graphs and descriptors; errors, limits and files

No folder imports from a line above its own.
"""
