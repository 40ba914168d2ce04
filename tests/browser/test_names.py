"""Names from a model stay text, wherever the page shows them."""

import csv
import io
import json

from onnx import TensorProto, helper

from tests.helpers.page import model_of

# Markup for the page, for Plotly and for dot, and a formula for a spreadsheet. Short, so that none is cut.
MARKUP = '=<i>"]%{x}<a href=y>'


def test_names_stay_text(open_tab, tmp_path):
    names = [f"{MARKUP}{index}" for index in range(3)]
    nodes = [
        helper.make_node(op, [source], [result], result)
        for op, source, result in zip(("Relu", "Softmax", "Sin"), ["x", *names], names, strict=False)
    ]
    model = model_of(nodes, names[-1])
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, [MARKUP]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(names[-1], TensorProto.FLOAT, [MARKUP]))
    model.graph.name = MARKUP
    tab = open_tab(model, "?step=plan_memory")
    tab.at("plan_memory")
    tab.page.evaluate(
        """() => new MutationObserver(() => {
            const made = document.querySelector('i:not([class]), a[*|href=y], tspan[style*=italic]')
            window.markup ||= made?.outerHTML
        }).observe(document.body, {childList: true, subtree: true})"""
    )

    def show(name, ready, **choices):
        tab.page.evaluate(
            "view => passlens.update(view)", {"tab": name, "choices": choices, "node": names[1]}
        )
        tab.page.wait_for_selector(ready, state="attached")

    show("problems", "#problems-grid .ag-row")
    tab.shows("#inspector", names[1])
    for name in ("timeline", "memory"):
        show(name, f"#tab-body [id^={name}] .main-svg")
        tab.until("document.querySelector('#tab-body .js-plotly-plot')?.data")
        labels = tab.page.evaluate(  # all but what Plotly keeps for our scripts
            """() => [...document.querySelectorAll('#tab-body .js-plotly-plot')].map(plot =>
                [plot.layout, plot.data.map(({customdata, meta, ...drawn}) => drawn)])"""
        )
        assert "&lt;i&gt;" in json.dumps(labels) and "<i>" not in json.dumps(labels)
    tab.page.evaluate("passlens.update({since: 'import'})")
    show("changes", "#diff-grid .ag-row", changes="Text")
    tab.page.fill("#search", "softmax")
    tab.shows("#results", names[1])
    assert tab.page.evaluate("window.markup") is None

    table = tab.page.request.post(f"{tab.url}api/timeline/summary", data={"view": {}}).text()
    cells = [cell for row in csv.reader(io.StringIO(table)) for cell in row]
    assert any(MARKUP in cell for cell in cells) and not any(cell.startswith("=") for cell in cells)
