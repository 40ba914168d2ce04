"""Lets no task wait for another stream."""

from dataclasses import replace

from passlens.plugin import Pass

MODEL, CULPRIT = "resnet50", ("events_dropped", None, "memory-trampled")


class EventsDropped(Pass):
    name, after = "events_dropped", "plan_memory"

    def run(self, editor, context):
        program = context.program
        return replace(program, tasks=tuple(replace(task, waits=()) for task in program.tasks))
