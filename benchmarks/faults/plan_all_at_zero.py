"""Puts every buffer at the start of the arena."""

from dataclasses import replace

from passlens.plugin import Pass

MODEL, CULPRIT = "mobilenetv2", ("plan_all_at_zero", None, "memory-trampled")


class PlanAllAtZero(Pass):
    name, after = "plan_all_at_zero", "plan_memory"

    def run(self, editor, context):
        program = context.program
        plan = program.memory
        buffers = [replace(each, offset=0) for each in plan.buffers]
        return replace(program, memory=replace(plan, buffers=tuple(buffers)))
