"""Gives each buffer half its size."""

from dataclasses import replace

from passlens.plugin import Pass

MODEL, CULPRIT = "minilm", ("plan_buffers_too_small", None, "memory-trampled")


class PlanBuffersTooSmall(Pass):
    name, after = "plan_buffers_too_small", "plan_memory"

    def run(self, editor, context):
        program = context.program
        plan = program.memory
        buffers = [replace(each, size=each.size // 2) for each in plan.buffers]
        return replace(program, memory=replace(plan, buffers=tuple(buffers)))
