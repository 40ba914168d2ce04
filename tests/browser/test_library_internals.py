"""What the scripts use of their libraries beyond the documented APIs. A new release may move any of it."""

import pytest

CYTOSCAPE = "await import('/assets/canvas/cytoscape_internals.js')"
PLOTLY = "await import('/assets/lib/plotly_internals.js')"


def run(tab, script):
    return tab.page.evaluate(f"async () => {{ {script} }}")


def test_cytoscape(open_tab):
    tab = open_tab("conv_bn_relu")
    tab.at("import")
    drawn = run(
        tab,
        f"""const renderer = ({CYTOSCAPE}).mountedInstance().renderer();
        const [draw, calls] = [renderer.drawElement, []];
        renderer.drawElement = (context, element, ...rest) => {{
            calls.push([element.id(), rest.length]);
            draw.call(renderer, context, element, ...rest);
        }};
        await new Promise((done) => cy.one("render", done).forceRender());
        return calls;""",
    )
    assert ["node:conv", 0] in drawn, "the renderer no longer calls our drawLayeredElements"
    changed = run(
        tab,
        f"""const node = cy.getElementById("node:conv");
        let events = 0;
        node.on("data scratch style", () => events++);
        ({CYTOSCAPE}).setWithoutRestyling(node, {{ data: {{ detail: "a" }}, scratch: {{ note: "b" }} }});
        return [node.data("detail"), node.scratch("note"), events];""",
    )
    assert changed == ["a", "b", 0]
    sibling = f"({CYTOSCAPE}).createSibling(cy, {{ elements: [{{ data: {{ id: 'only' }} }}] }})"
    assert run(tab, f"return {sibling}.nodes().map((node) => node.id())") == ["only"]


def test_dash_cytoscape_no_longer_listens(show):
    """Its listeners would copy the canvas's elements into React."""
    tab = show("conv_bn_relu")
    tab.at("import")
    tab.click("node:conv")
    tab.shows("#inspector h2", "Conv")
    props = tab.page.evaluate("dash_component_api.getLayout('canvas').props")
    assert props["elements"] == [] and "tapNode" not in props


def test_plotly(show):
    tab = show("conv_bn_relu", "?tab=timeline")
    tab.page.wait_for_selector("#tab-body .barlayer + .decoration", state="attached")
    ends, length, autorange, drawn = run(
        tab,
        f"""const {{ plotsIn, axesOf }} = {PLOTLY};
        const [plot] = plotsIn(document.querySelector("#tab-body"));
        const {{ range, toPixel, length, autorange }} = axesOf(plot).xaxis;
        const drawn = plot.querySelector(".nsewdrag").getBoundingClientRect().width;
        return [range.map(toPixel), length, autorange, drawn];""",
    )
    assert ends == pytest.approx([0, drawn], abs=1)
    assert length == pytest.approx(drawn, abs=1)
    assert isinstance(autorange, bool)
