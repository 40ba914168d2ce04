"""What a memory plan implies. Time is counted in tasks, in the program's order, as the lower bound is."""

from itertools import accumulate

from compiler_core.program import ArenaBuffer, MemoryPlan


def end_of(buffer: ArenaBuffer) -> int:
    """The first task during which it is no longer live."""
    return max(buffer.users) + 1


def live_bytes(memory: MemoryPlan, tasks: int) -> list[int]:
    """During each task."""
    changes = [0] * (tasks + 1)
    for buffer in memory.buffers:
        changes[buffer.first] += buffer.size
        changes[end_of(buffer)] -= buffer.size
    return list(accumulate(changes[:-1]))


def usual_height(memory: MemoryPlan) -> int:
    """The peak or, if a few buffers dwarf the rest as a language model's logits do, the top of the rest."""
    tops = sorted(each.offset + each.size for each in memory.buffers)
    most = tops[-1 - len(tops) // 50]
    return most if most * 4 < memory.peak_bytes else memory.peak_bytes


def live_at(memory: MemoryPlan, task: int) -> list[ArenaBuffer]:
    """The largest first."""
    live = (each for each in memory.buffers if each.first <= task < end_of(each))
    return sorted(live, key=lambda each: -each.size)


def earlier_owners(memory: MemoryPlan, buffer: ArenaBuffer) -> list[tuple[ArenaBuffer, int]]:
    """The buffers that were the last to hold some of its bytes, and how many. The latest comes first."""
    unclaimed = [(buffer.offset, buffer.offset + buffer.size)]
    owners = []
    dead = (each for each in memory.buffers if end_of(each) <= buffer.first)
    for other in sorted(dead, key=end_of, reverse=True):
        low, high = other.offset, other.offset + other.size
        if shared := sum(max(0, min(end, high) - max(start, low)) for start, end in unclaimed):
            owners.append((other, shared))
            parts = (
                part for start, end in unclaimed for part in ((start, min(end, low)), (max(start, high), end))
            )
            unclaimed = [(start, end) for start, end in parts if start < end]
    return owners
