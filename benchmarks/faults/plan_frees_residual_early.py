"""Gives the bytes of a residual to a tensor that is made before its last reader has run."""

from dataclasses import replace

from passlens.plugin import Pass

MODEL, CULPRIT = "resnet50", ("plan_frees_residual_early", None, "memory-trampled")


class PlanFreesResidualEarly(Pass):
    name, after = "plan_frees_residual_early", "plan_memory"

    def run(self, editor, context):
        program = context.program
        plan = program.memory
        kept = max(
            (each for each in plan.buffers if each.tensors), key=lambda each: max(each.users) - each.first
        )
        thief = next(
            each for each in plan.buffers if each.tensors and kept.first < each.first < max(kept.users)
        )
        buffers = [replace(each, offset=kept.offset) if each is thief else each for each in plan.buffers]
        return replace(program, memory=replace(plan, buffers=tuple(buffers)))
