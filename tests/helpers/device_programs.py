"""Seeded programs that span devices, each run in two ways: by the builder, and by plain NumPy.

A tensor is a list with one value for each device, and so is a buffer. Collectives, branches, loops, calls and
side streams nest in each other. Values are small whole numbers, so both ways must agree exactly.
"""

import random
from contextlib import nullcontext

import numpy as np

from passlens import BufferType, Graph, TensorType, ops
from tests.helpers import buffer_programs as local
from tests.helpers.buffer_programs import COLUMNS, PREFIXES, ROWS

DEVICES = [0, 1]
SIMPLE = ("allreduce", "swap", "shards", "broadcast", "add", "weight", "load", "store", "own", "local")
NESTING = ("cond", "loop", "call", "aside")


def random_program(seed):
    dice, functions = random.Random(seed), []
    locals_ = [local.random_program(seed + number)[:3] for number in range(2)]

    def block(depth, length):
        return [statement(depth) for _ in range(length)]

    def statement(depth):
        kind, picks = dice.choice(SIMPLE + NESTING * (depth < 2)), [dice.randrange(1000) for _ in range(2)]
        if kind == "local":
            return kind, picks, dice.choice(locals_)
        if kind == "call":
            if not functions or dice.random() < 0.4:
                functions.append(block(depth + 1, 4))
            return kind, picks, dice.choice(functions)
        return kind, picks, *(block(depth + 1, 2) for _ in range((kind in NESTING) + (kind == "cond")))

    return block(0, 8)


def run_block(m, block, tensors, buffer, rows):
    tensors = list(tensors)
    for statement in block:
        tensors += run_statement(m, statement, tensors, buffer, rows)
    return tensors


def run_statement(m, statement, tensors, buffer, rows):
    kind, (a, b), *blocks = statement
    xs, ys, chosen = tensors[-1 - a % min(2, len(tensors))], tensors[b % len(tensors)], b % len(DEVICES)

    def last(block, *more):
        return run_block(m, block, [*tensors, *more], buffer, rows)[-1]

    def bounded(values):
        return [[m.clip(each, -40, 40) for each in values]]

    match kind:
        case "allreduce":
            return bounded(m.allreduce(xs))
        case "swap":
            return [[m.transfer(xs[d - 1], d) for d in DEVICES]]
        case "shards":
            return bounded(m.allgather([-each for each in m.reducescatter(xs)]))
        case "broadcast":
            return [m.broadcast(xs[chosen])]
        case "add":
            return bounded(x + y + 1 for x, y in zip(xs, ys, strict=True))
        case "weight":
            return bounded(x @ m.weight_on(d) for d, x in enumerate(xs))
        case "load":
            return [list(map(m.load, buffer))]
        case "store":
            m.store(buffer[chosen], xs[chosen])
        case "own":
            own = [m.create_on(d, statement) for d in DEVICES]
            before = list(map(m.load, own))
            m.store(own[chosen], xs[chosen])
            return [before]
        case "local":  # one subgraph, called on each device
            return [[m.call_on(d, blocks[0], PREFIXES[a % 3], xs[d], rows[d], buffer[d]) for d in DEVICES]]
        case "cond":
            return [m.cond_on_all(xs[chosen][0, 0] > 0, lambda: last(blocks[0]), lambda: last(blocks[1]))]
        case "loop":
            return [m.repeat_on_all(rows[chosen], xs, lambda carried: last(blocks[0], carried))]
        case "call":
            return [m.call_on_all(blocks[0], PREFIXES[a % 3], xs, buffer, rows)]
        case "aside":
            with m.aside():
                return [last(blocks[0])]
    return []


class Plain(local.Plain):
    aside = nullcontext

    def __init__(self, program):
        super().__init__(program)
        self.device = 0

    def run(self, xs, rows):
        buffer = self.buffers[: len(DEVICES)]
        tensors = [*run_block(self, self.program, [xs], buffer, rows)[1:], map(np.copy, buffer)]
        return [each for tensor in tensors for each in tensor]

    def allreduce(self, xs):
        return [sum(xs)] * len(xs)

    def allgather(self, xs):
        return [np.concatenate(xs)] * len(xs)

    def reducescatter(self, xs):
        return np.split(sum(xs), len(xs))

    def broadcast(self, x):
        return [x] * len(DEVICES)

    def transfer(self, x, device):
        return x

    def weight_on(self, device):
        return local.weight_of(f"{self.prefix}w{device}")

    def create(self, statement):
        return self.create_on(self.device, statement)

    def create_on(self, device, statement):
        key = device, self.prefix, id(statement)
        return self.own.setdefault(key, np.zeros((ROWS, COLUMNS), np.float32))

    def call_on(self, device, *arguments):
        self.device = device
        return self.call(*arguments)

    cond_on_all, repeat_on_all = local.Plain.cond, local.Plain.repeat

    def call_on_all(self, block, prefix, xs, buffer, rows):
        outer = self.prefix
        self.prefix += prefix
        result = run_block(self, block, [xs], buffer, rows)[-1]
        self.prefix = outer
        return result


class Staged(local.Staged):
    allreduce, allgather, transfer, aside = map(
        staticmethod, (ops.allreduce, ops.allgather, ops.transfer_to, ops.side_stream)
    )

    def __init__(self, program):
        self.subgraphs = {}
        with Graph("program") as self.graph:
            xs = [self.graph.input(f"x{d}", "float32", [ROWS, COLUMNS], d) for d in DEVICES]
            rows = [self.graph.input(f"row{d}", "int64", [], d) for d in DEVICES]
            buffer = [self.create_on(d, None) for d in DEVICES]
            tensors = [*run_block(self, program, [xs], buffer, rows)[1:], map(self.load, buffer)]
            self.graph.output(*(each for tensor in tensors for each in tensor))
        self.weights = {name: local.weight_of(name) for name in self.graph._shared.externals}

    def reducescatter(self, xs):
        return ops.reducescatter(xs, axis=0)

    def broadcast(self, x):
        return ops.distributed_broadcast(x, DEVICES)

    def weight_on(self, device):
        return ops.constant_external(f"w{device}", TensorType("float32", [COLUMNS, COLUMNS], device))

    def create_on(self, device, statement):
        return ops.buffer_create(BufferType("float32", [ROWS, COLUMNS], device))

    def call_on(self, device, *arguments):
        return self.call(*arguments)

    def cond_on_all(self, pred, then, otherwise):
        return ops.cond(pred, None, then, otherwise)

    def repeat_on_all(self, count, xs, body):
        return ops.while_loop([count, *xs], lambda n, *xs: n > 0, lambda n, *xs: [n - 1, *body(xs)])[1:]

    def call_on_all(self, block, prefix, *lists):
        def forward(*values):
            xs, buffer, rows = (values[at : at + len(DEVICES)] for at in range(0, len(values), len(DEVICES)))
            return run_block(self, block, [xs], buffer, rows)[-1]

        arguments = [each for own in lists for each in own]
        if id(block) not in self.subgraphs:
            self.subgraphs[id(block)] = self.graph.add_subgraph(
                "spread", forward, [x.type for x in arguments]
            )
        return ops.call(self.subgraphs[id(block)], *arguments, prefix=prefix)
