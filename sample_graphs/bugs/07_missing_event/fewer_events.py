"""A pass that saves events. It is wrong on purpose."""

from dataclasses import replace

from passlens.plugin import Pass


def needed(task, other, joined):
    """Must `task` wait for `other`?"""
    pair = (task.stream, other.stream)
    has_waited = pair in joined
    joined.add(pair)
    return not has_waited


class FewerEvents(Pass):
    """Leaves out the events between kernels that seem needless."""

    name = "fewer_events"
    after = "plan_memory"

    def run(self, editor, context):
        tasks, joined = list(context.program.tasks), set()
        kernels = {task.id: task for task in tasks if task.kind == "kernel"}
        for task in kernels.values():
            waits = [id for id in task.waits if id not in kernels or needed(task, kernels[id], joined)]
            tasks[task.id] = replace(task, waits=tuple(waits))
        return replace(context.program, tasks=tuple(tasks))
