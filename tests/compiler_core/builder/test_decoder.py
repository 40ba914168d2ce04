"""The sample decoder, against one in plain NumPy that has no cache."""

import runpy

import numpy as np
import pytest

import passlens
from passlens import PasslensError
from tests.helpers.paths import ROOT
from tests.helpers.support import changed_steps, distance

SAMPLE = runpy.run_path(str(ROOT / "sample_graphs/built/decoder.py"))
TOKENS = np.int32([5, 400, 17, 17, 263])


def logits_of(tokens):
    def weight(name):
        return SAMPLE["weights"][f"{name}.weight"].astype(np.float64)

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * weight(name)

    x = weight("tokens")[tokens] + weight("positions")[: len(tokens)]
    for layer in (f"layers.{number}." for number in range(4)):
        normed = norm(x, layer + "attention_norm")
        q, k, v = (
            (normed @ weight(layer + name)).reshape(len(x), SAMPLE["HEADS"], -1)
            for name in ("query", "key", "value")
        )
        shares = np.tril(np.exp(np.einsum("ihd,jhd->hij", q, k) / np.sqrt(q.shape[-1])))
        mixed = np.einsum("hij,jhd->ihd", shares / shares.sum(-1, keepdims=True), v)
        x = x + mixed.reshape(x.shape) @ weight(layer + "out")
        up = norm(x, layer + "mlp_norm") @ weight(layer + "up")
        x = x + up / (1 + np.exp(-up)) @ weight(layer + "down")
    return norm(x, "norm") @ weight("head")


def fed(compilation, parts, **options):
    compilation.reset_buffers()
    starts = np.cumsum([0, *map(len, parts)], dtype=np.int32)
    runs = ({"tokens": part, "start": start} for part, start in zip(parts, starts, strict=False))
    return np.concatenate([compilation.run(inputs, **options)["logits"] for inputs in runs])


@pytest.fixture(scope="module")
def decoder():
    return passlens.compile("decoder", precision="origin")


def test_token_by_token_equals_the_whole_sequence_at_every_step(decoder):
    expected = logits_of(TOKENS)
    for options in [*({"after": step.name} for step in changed_steps(decoder)), {"arena": True}]:
        assert distance(fed(decoder, TOKENS[:, None], **options), expected) < 1e-5, options
    assert distance(fed(decoder, [TOKENS], arena=True), expected) < 1e-5
    assert len(decoder.buffers) == 8


def test_a_prompt_and_then_single_tokens_in_half_precision():
    compilation = passlens.compile("decoder")
    assert distance(fed(compilation, np.split(TOKENS, [3, 4]), arena=True), logits_of(TOKENS)) < 5e-3
    assert compilation.triage().verdict == "ok"


def test_a_full_cache_is_an_error(decoder):
    with pytest.raises(PasslensError, match="64"):
        decoder.run({"tokens": TOKENS[:1], "start": np.int32(64)})


def test_more_layers_add_only_calls(decoder):
    deep = passlens.compile(SAMPLE["decoder"](32), weights=SAMPLE["seeded_weights"](32), precision="origin")
    assert len([*deep.steps[-1].graph.walk()]) == len([*decoder.steps[-1].graph.walk()]) + 28
    calls = [sum(run.op == "CallSubgraph" for run in each.simulate().runs) for each in (decoder, deep)]
    assert calls == [4, 32]
