"""What the scripts use of their libraries beyond the documented APIs. A new release may move any of it."""

import pytest

CYTOSCAPE = "await import('/assets/canvas/cytoscape_internals.js')"
PLOTLY = "await import('/assets/lib/plotly_internals.js')"


def run(tab, script):
    return tab.page.evaluate(f"async () => {{ {script} }}")


def test_cytoscape(open_tab):
    tab = open_tab("conv_bn_relu")
    tab.at("import")
    tab.settled()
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


def test_the_first_graph_needs_neither_dash_nor_the_tables(open_tab):
    """The canvas's libraries are found among Dash's files, and its other scripts are told apart by name."""
    tab = open_tab("conv_bn_relu")
    tab.at("import")
    tab.settled()
    assert tab.page.evaluate(
        "[React.version.split('.')[0], 'dash_ag_grid' in window, 'Plotly' in window]"
    ) == ["19", False, False]
    with tab.page.context.new_page() as page:
        page.route("**/api/dash", lambda route: None)  # it is never answered
        page.goto(tab.url)
        page.wait_for_selector("body[data-step=import]:not(.started)")
        page.keyboard.press("ArrowRight")
        page.wait_for_selector("body[data-step=normalize]:not(.started)")
        page.unroute_all(behavior="ignoreErrors")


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
