"""A pass that saves events. It is wrong on purpose."""

from dataclasses import replace

from passlens.plugin import Pass


class FewerEvents(Pass):
    """Drops a kernel's wait for a stream that its own has already waited for."""

    name = "fewer_events"
    after = "plan_memory"

    def run(self, editor, context):
        program = context.program
        joined, tasks = set(), []
        for task in program.tasks:
            waits = []
            for id in task.waits:
                other = program.tasks[id]
                pair = (task.stream, other.stream)
                if pair not in joined or not task.kind == other.kind == "kernel":
                    waits.append(id)
                joined.add(pair)
            tasks.append(replace(task, waits=tuple(waits)))
        return replace(program, tasks=tuple(tasks))
