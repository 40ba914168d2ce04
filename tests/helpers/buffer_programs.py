"""Seeded programs on buffers, each written once and then run in two ways: by the builder, and by plain NumPy.

Values are small whole numbers, so both must agree exactly, also in float16.
"""

import random

import numpy as np

from passlens import BufferType, Graph, TensorType, ops

ROWS, COLUMNS, BUFFERS = 4, 8, 3
TENSOR, BUFFER = TensorType("float32", [ROWS, COLUMNS]), BufferType("float32", [ROWS, COLUMNS])
PREFIXES = ("", "a.", "b.")


def random_program(seed):
    """A list of statements. A number picks a buffer, or one of the tensors so far."""
    dice, functions = random.Random(seed), []

    def block(depth, length):
        return [statement(depth) for _ in range(length)]

    def statement(depth):
        simple = ["load"] * 3 + ["store", "store", "row", "part", "add", "max", "negate", "weight", "own"]
        kind = dice.choice(simple + ["cond", "known", "loop", "call", "call"] * (depth < 2))
        picks = [dice.randrange(1000) for _ in range(3)]
        if kind == "call":
            if not functions or dice.random() < 0.4:
                functions.append(block(depth + 1, 5))
            return kind, picks, dice.choice(functions)
        return (
            kind,
            picks,
            *(block(depth + 1, 3) for _ in range({"cond": 2, "known": 2, "loop": 1}.get(kind, 0))),
        )

    return block(0, 14)


def run_block(m, block, tensors, buffers, row):
    """`m` is one of the two machines below. Gives all the tensors that the block has seen."""
    tensors = list(tensors)
    for statement in block:
        tensors += run_statement(m, statement, tensors, buffers, row)
    return tensors


def run_statement(m, statement, tensors, buffers, row):
    kind, (a, b, c), *blocks = statement
    x, y, buffer = (
        tensors[-1 - a % min(3, len(tensors))],
        tensors[b % len(tensors)],
        buffers[c % len(buffers)],
    )

    def last(block, *more):
        return run_block(m, block, [*tensors, *more], buffers, row)[-1]

    match kind:
        case "load":
            return [m.load(buffer)]
        case "store":
            m.store(buffer, x)
        case "row":
            buffer[row] = x[b % ROWS]
        case "part":
            buffer[row : row + 1, :: (2, -2)[b % 2]] = x[:1, : COLUMNS // 2]
        case "add":
            return [m.clip(x + y + 1, -40, 40)]
        case "max":
            return [m.maximum(x, y)]
        case "negate":
            return [-x]
        case "weight":
            return [m.clip(x @ m.weight(), -40, 40)]
        case "own":
            own = m.create(statement)
            before = m.load(own)
            m.store(own, x)
            return [before]
        case "cond" | "known":
            pred = m.constant(np.array(b % 2 == 0)) if kind == "known" else x[0, b % COLUMNS] > 0
            return [m.cond(pred, lambda: last(blocks[0]), lambda: last(blocks[1]))]
        case "loop":
            return [m.repeat(row, x, lambda carried: last(blocks[0], carried))]
        case "call":
            return [m.call(blocks[0], PREFIXES[a % 3], x, row, buffer, buffers[b % len(buffers)])]
    return []


def weight_of(name):
    return np.random.default_rng(list(name.encode())).integers(-1, 2, (COLUMNS, COLUMNS)).astype(np.float32)


class Plain:
    """The model: it does each statement at once, on arrays."""

    load, clip, maximum, constant = map(staticmethod, (np.copy, np.clip, np.maximum, np.asarray))

    def __init__(self, program):
        self.program, self.prefix, self.own = program, "", {}
        self.buffers = [np.zeros((ROWS, COLUMNS), np.float32) for _ in range(BUFFERS)]

    def run(self, x, row):
        return [*run_block(self, self.program, [x], self.buffers, row)[1:], *map(np.copy, self.buffers)]

    def store(self, buffer, x):
        buffer[...] = x

    def create(self, statement):
        return self.own.setdefault((self.prefix, id(statement)), np.zeros((ROWS, COLUMNS), np.float32))

    def weight(self):
        return weight_of(f"{self.prefix}w")

    def cond(self, pred, then, otherwise):
        return then() if pred else otherwise()

    def repeat(self, count, x, body):
        for _ in range(count):
            x = body(x)
        return x

    def call(self, block, prefix, x, row, *buffers):
        outer = self.prefix
        self.prefix += prefix
        result = run_block(self, block, [x], buffers, row)[-1]
        self.prefix = outer
        return result


class Staged:
    """Builds the program as a graph."""

    load, store, clip, maximum, constant = map(
        staticmethod, (ops.buffer_load, ops.buffer_store, ops.clip, ops.max, ops.constant)
    )

    def __init__(self, program):
        self.subgraphs = {}
        with Graph("program") as self.graph:
            x, row = self.graph.input("x", "float32", TENSOR.shape), self.graph.input("row", "int64", [])
            buffers = [ops.buffer_create(BUFFER) for _ in range(BUFFERS)]
            self.graph.output(*run_block(self, program, [x], buffers, row)[1:], *map(self.load, buffers))
        self.weights = {name: weight_of(name) for name in self.graph._shared.externals}

    def create(self, statement):
        return ops.buffer_create(BUFFER)

    def weight(self):
        return ops.constant_external("w", TensorType("float32", [COLUMNS, COLUMNS]))

    def cond(self, pred, then, otherwise):
        return ops.cond(pred, [TENSOR], then, otherwise)[0]

    def repeat(self, count, x, body):
        return ops.while_loop([count, x], lambda n, x: n > 0, lambda n, x: [n - 1, body(x)])[1]

    def call(self, block, prefix, *arguments):
        if id(block) not in self.subgraphs:
            self.subgraphs[id(block)] = self.graph.add_subgraph(
                "function",
                lambda x, row, *buffers: run_block(self, block, [x], buffers, row)[-1],
                [each.type for each in arguments],
            )
        return ops.call(self.subgraphs[id(block)], *arguments, prefix=prefix)[0]
