"""These tests need JAX. `make test-adapters` runs them."""

import textwrap

import pytest

import passlens
from compiler_core.adapters.workers.process import Interpreter
from compiler_core.adapters.workers.session import Session
from compiler_core.adapters.xla import script as jax_script
from compiler_core.adapters.xla.program import BLIND_SPOT
from compiler_core.execute.distances import output_error
from compiler_core.support.errors import CancelToken
from tests.helpers.frameworks import PYTHON
from tests.helpers.paths import ROOT

REPORTS = ROOT / "benchmarks" / "public_bugs" / "xla"
HEAD = "import jax, jax.numpy as jnp, numpy as np; from jax import lax; "
HEAD += "draw = np.random.default_rng(0).standard_normal"


@pytest.fixture(scope="module", autouse=True)
def _one_worker():
    """A new one takes longer to import JAX than most tests take."""
    session = Session(jax_script.JAX, Interpreter.at(PYTHON))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax_script, "Session", lambda *_: session)
        yield


@pytest.fixture
def compiled(tmp_path):
    """The text's first line is the file's second."""

    def compile(text, **options):
        (tmp_path / "model.py").write_text(HEAD + textwrap.dedent(text))
        return passlens.compile(tmp_path / "model.py", with_="xla", python=PYTHON, **options)

    return compile


@pytest.mark.parametrize(
    ("name", "rule", "kind", "ops", "lines"),
    [
        ("nested_dynamic_slice", "algsimp", "wrong-rewrite", {"dynamic-slice"}, 2),
        ("long_rotated_norms", "dot-library-rewriter", "kernel", {"dot", "multiply", "reduce"}, 1),
        ("log_of_overflow", "algsimp", "wrong-rewrite", {"exponential", "log"}, 1),
        ("rank_7_product", "dot-library-rewriter", "crash", {"multiply", "reduce"}, 1),
    ],
)
def test_a_live_bug_gets_its_cause(name, rule, kind, ops, lines):
    path = REPORTS / f"{name}.py"
    compilation = passlens.compile(path, with_="xla", python=PYTHON)
    culprit = compilation.triage().culprit
    assert (culprit.rules, culprit.kind) == ((rule,), kind)
    assert {compilation.steps[0].graph.find(x).op.removeprefix("hlo.") for x in culprit.nodes} == ops
    marked = [
        f"{path.name}:{n}" for n, line in enumerate(path.read_text().split("\n"), 1) if "# at fault" in line
    ]
    assert list(culprit.lines) == marked and len(marked) == lines
    assert f"--xla_disable_hlo_passes={rule}" in culprit.workaround
    assert passlens.compile(path, with_="xla", python=PYTHON, disable=rule).triage().verdict == "ok"


def test_a_fault_in_a_late_trip_of_a_loop_is_found_at_its_line(compiled):
    report = compiled("""
        @jax.jit
        def model(x, page):
            def step(state, i):
                window = lax.dynamic_slice(jnp.tanh(state), (page,), (8,))
                part = lax.dynamic_slice(window, (4 + i,), (3,))
                return state + 0.01 * part.sum(), part.astype(jnp.bfloat16)
            return lax.scan(step, x, jnp.arange(6))
        inputs = np.linspace(-1, 1, 20), 2
    """).triage()
    assert (report.culprit.rule, report.culprit.lines) == ("algsimp", ("model.py:5", "model.py:6"))


@pytest.mark.parametrize(
    "before",
    [
        'jax.debug.print("{}", x[0], ordered=True); jax.debug.print("")',
        "x = jnp.linalg.inv(jnp.eye(20) + jnp.outer(x, x))[0]",
    ],
)
def test_a_fault_is_found_behind_a_call_out_of_xla(compiled, before):
    report = compiled(f"""
        def model(x, page, offset):
            {before}
            return lax.dynamic_slice(lax.dynamic_slice(x, (page,), (8,)), (offset,), (3,))
        inputs = draw(20), 2, 7
    """).triage()
    assert (report.culprit.rule, report.culprit.lines[-1]) == ("algsimp", "model.py:4")
    assert report.notes == (BLIND_SPOT,)  # so every dump that was tried could be run


def test_a_gradient_that_is_zero_but_for_rounding_is_right(compiled):
    """A softmax ignores the bias of attention's keys."""
    report = compiled("""
        model = jax.grad(lambda bias, q, k: (jax.nn.softmax(q @ (k + bias).T / 3) @ k).var())
        inputs = draw(16), draw((10, 16)), draw((10, 16))
    """).triage()
    assert report.verdict == "ok" and "as near to float64" in report.notes[-1]


@pytest.mark.parametrize(
    ("result", "reason"),
    [("x / 3 * x - x * x / 3", "rounding decides it"), ("x + np.random.rand(99)", "vary from run to run")],
)
def test_a_result_without_one_right_value_is_unchecked(compiled, result, reason):
    report = compiled(f"""
        model, inputs = lambda x: {result}, (draw(99) + 1j * draw(99),)
    """).triage()
    assert report.verdict == "unchecked" and reason in report.unchecked[0].reason


def test_every_dump_of_a_right_network_replays_to_its_result(compiled):
    compilation = compiled("""
        filters = draw((4, 3, 3, 3), "f")
        def model(x, w, rows, mode):
            y = jax.nn.relu(lax.conv(x, filters, (1, 1), "SAME")).reshape(2, 4, -1).swapaxes(1, 2)[:, :rows]
            y = jax.nn.softmax(y @ w @ y.swapaxes(1, 2)) @ y
            y = lax.cond(y.sum() > 0, jnp.sort, jnp.negative, y)
            return {mode: y.T, "picked": y[0, jnp.array([2, 0])]}
        inputs = draw((2, 3, 4, 4)), draw((4, 4)) / 30, 5, "all"
    """)
    report, program = compilation.triage(), compilation.compiler.whole_program
    assert report.verdict == "ok" and report.notes == (BLIND_SPOT,)
    assert compilation.steps[-1].program.memory.buffers
    expected, cancel = program.reference(0, CancelToken()), CancelToken()
    changed = [index for index, step in enumerate(compilation.steps) if step.rewrites]
    for results in (*(program.run(index, (), cancel) for index in changed), program.exact(cancel)):
        assert list(results) == ["output['all']", "output['picked']"]
        assert max(output_error(results[name], expected[name]) for name in results) < 1e-5
    assert results["output['all']"].dtype == "float64"


def test_a_model_that_donates_its_input_is_compiled_so(compiled):
    compilation = compiled("""
        model = jax.jit(lambda x, key: x.at[0].add(jax.random.normal(key)), donate_argnums=0)
        inputs = draw(4), jax.random.key(0)
    """)
    assert compilation.triage().verdict == "ok"
    assert "input_output_alias" in compilation.compiler.whole_program._dumps[0].path.read_text()


def test_a_function_that_tracing_changes_is_not_excused_by_float64(compiled):
    culprit = (
        compiled("""
        def model(x):
            return x * (2 if isinstance(x, jax.core.Tracer) else 3)
        inputs = (draw(4),)
    """)
        .triage()
        .culprit
    )
    assert (culprit.step, culprit.rules) == ("import", ())


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("\nmodel = jnp.sin", {}, "must define `inputs`"),
        ("\nmodel = lambda x: x if x[0] > 0 else -x\ninputs = (draw(2),)", {}, r"model.py:2: TracerBool"),
        ("\nmodel, inputs = jnp.sin, (draw(2),)", {"disable": "algsimpl"}, "did you mean algsimp"),
    ],
)
def test_a_mistake_is_the_users_and_not_xlas(compiled, text, options, message):
    with pytest.raises(passlens.PasslensError, match=message):
        compiled(text, **options)
