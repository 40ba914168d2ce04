"""Moves one buffer 1 KiB into the one below it."""

from dataclasses import replace

from passlens.plugin import Pass

MODEL, CULPRIT = "minilm", ("plan_off_by_a_block", None, "memory-trampled")


class PlanOffByABlock(Pass):
    name, after = "plan_off_by_a_block", "plan_memory"

    def run(self, editor, context):
        program = context.program
        plan = program.memory
        largest = max((each for each in plan.buffers if each.offset), key=lambda each: each.size)
        buffers = [
            replace(each, offset=each.offset - 1024) if each is largest else each for each in plan.buffers
        ]
        return replace(program, memory=replace(plan, buffers=tuple(buffers)))
