"""What tasks compete for: cores, which a task holds, and DRAM's bandwidth, which tasks share."""

from collections.abc import Mapping
from dataclasses import dataclass

import simpy
from simpy.events import NORMAL, EventPriority


class _EndOfInstant(simpy.Event):
    """Happens now, but after every ordinary event of this instant."""

    def __init__(self, env: simpy.Environment) -> None:
        super().__init__(env)
        self._ok, self._value = True, None  # already triggered, like a Timeout
        env.schedule(self, EventPriority(NORMAL + 1))


class Cores:
    """Pools of cores. A task takes all that it needs at once; of those that fit, the most urgent first."""

    def __init__(self, env: simpy.Environment, pools: Mapping[str, int]) -> None:
        self._env = env
        self._free = dict(pools)
        self._waiting: list[tuple[int, Mapping[str, int], simpy.Event]] = []

    def acquire(self, needs: Mapping[str, int], priority: int) -> simpy.Event:
        granted = self._env.event()
        self._waiting.append((priority, needs, granted))
        self._grant_soon()
        return granted

    def release(self, needs: Mapping[str, int]) -> None:
        for pool, count in needs.items():
            self._free[pool] += count
        if self._waiting:
            self._grant_soon()

    def _grant_soon(self) -> None:
        """Not at once, so that every task that becomes ready at this instant has asked."""
        _EndOfInstant(self._env).callbacks.append(lambda _: self._grant())

    def _grant(self) -> None:
        waiting, self._waiting = sorted(self._waiting, key=lambda request: request[0]), []
        for request in waiting:
            _, needs, granted = request
            if any(self._free[pool] < count for pool, count in needs.items()):
                self._waiting.append(request)
                continue
            for pool, count in needs.items():
                self._free[pool] -= count
            granted.succeed()


@dataclass
class _Flow:
    left_us: float  # at full speed
    demand: float  # the share of the bandwidth that full speed takes
    done: simpy.Event
    speed: float = 1


class Bandwidth:
    """Tasks that together want more than there is get equal shares, and slow down to match."""

    def __init__(self, env: simpy.Environment) -> None:
        self._env = env
        self._flows: list[_Flow] = []
        self._updated = 0.0
        self._alarm: simpy.Event | None = None

    def use(self, duration_us: float, demand: float) -> simpy.Event:
        """Ends after `duration_us`, or later if the task gets less than it demands."""
        if not demand:
            return self._env.timeout(duration_us)
        self._advance()
        self._flows.append(flow := _Flow(duration_us, demand, self._env.event()))
        self._share()
        return flow.done

    def _advance(self) -> None:
        for flow in self._flows:
            flow.left_us -= (self._env.now - self._updated) * flow.speed
        self._updated = self._env.now

    def _share(self) -> None:
        spare = 1.0
        for served, flow in enumerate(sorted(self._flows, key=lambda flow: flow.demand)):
            share = min(flow.demand, spare / (len(self._flows) - served))
            flow.speed = share / flow.demand
            spare -= share
        if self._flows:
            first = min(self._flows, key=lambda flow: flow.left_us / flow.speed)
            self._alarm = self._env.timeout(max(first.left_us, 0) / first.speed, first)
            self._alarm.callbacks.append(self._finish)

    def _finish(self, alarm: simpy.Event) -> None:
        if alarm is not self._alarm:  # the shares have changed since it was set
            return
        self._advance()
        self._flows = [flow for flow in self._flows if flow is not alarm.value]
        assert isinstance(alarm.value, _Flow)
        alarm.value.done.succeed()
        self._share()
