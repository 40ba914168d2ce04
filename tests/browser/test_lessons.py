import re

from playwright.sync_api import expect

from passlens.teaching.library import Library

LESSONS = [each for each in Library().lessons() if each.kind == "lesson"]


def judged(section, button, state):
    section.locator(button).click()
    expect(section.locator(".exercise")).to_have_attribute("data-state", state)


def test_a_lesson_is_walked_and_solved_and_leads_to_the_next(open_tab):
    """The first has typed answers, choices and an edit. app/server/test_lesson_routes.py walks them all."""
    first, second, *_, last = LESSONS
    tab = open_tab("tour")
    tab.page.click("#welcome .primary")
    tab.page.click(f"#start-screen [data-name={first.name}]")
    tab.shows("#lesson > header", first.title)
    for number, paragraph in enumerate(first.paragraphs, 1):
        section, place = tab.in_paragraph(number), paragraph.place
        tab.at(place.step)
        shown = tab.page.evaluate("[passlens.view.node, passlens.view.tab, cy.nodes().length > 0]")
        assert shown == [place.node, place.tab, True], number
        if paragraph.exercise:
            judged(section, "[type=submit]", "failed")
            judged(section, ".solve", "passed")
            judged(section, "[type=submit]", "passed")
        tab.page.click("#lesson footer .primary")
    tab.shows("#lesson > header", second.title)
    tab.in_paragraph(1)

    tab.page.goto(f"{tab.url}?lesson={last.name}&paragraph={len(last.paragraphs)}")
    tab.in_paragraph(len(last.paragraphs))
    tab.page.click("#lesson footer .primary")
    expect(tab.page.locator("#start-screen .entry").first).to_be_visible()
    expect(tab.page.locator("#start-screen .is-solved")).to_have_count(0)  # the solutions were only shown


def test_a_reader_solves_an_exercise_and_finds_it_ticked(open_tab):
    tab = open_tab("conv_bn_relu", "?lesson=simplifying&paragraph=12")
    section, editor = tab.in_paragraph(12), tab.page.locator("#editor textarea")
    expect(editor).to_have_value(re.compile("near_miss"))
    editor.fill(editor.input_value().replace("[0]", "[1]"))
    section.locator("h2").click()  # a stray click
    judged(section, "[type=submit]", "passed")
    tab.has_ops(["LayerNormalization"])
    tab.page.reload()
    tab.has_ops(["LayerNormalization"])
    tab.page.click("#start-button")
    expect(tab.page.locator("#start-screen [data-name=simplifying] .is-solved")).to_be_visible()
    tab.page.fill("#start-screen input", "lstm")
    tab.press("Enter")
    tab.shows("#model-menu", "lstm_tagger")
    expect(tab.page.locator("#lesson")).to_be_hidden()


def test_the_explorer_follows_what_is_typed_and_clicked(open_tab):
    tab = open_tab("conv_bn_relu", "?tab=layout")
    shape = tab.page.get_by_label("Shape", exact=True)
    for typed, selector, shown in [
        ("1x32x56x56", "[data-format=NCHW] .spans", "304,872,512"),
        ("1x32", "#explorer [role=status]", "four whole numbers"),
        ("1x2x1x2", "[data-format=NC1HWC0] .padding", "28"),
    ]:
        shape.fill(typed)
        tab.press("Enter")
        tab.shows(selector, shown)
    tab.page.click("[data-format=NHWC] canvas", position={"x": 30, "y": 10})  # the second cell
    tab.shows("[data-format=NCHW] .address data", "2")
    expect(tab.page.get_by_label("Element", exact=True)).to_have_value("0, 1, 0, 0")


def test_a_link_to_a_paragraph_scrolls_to_it(open_tab):
    tab = open_tab("conv_bn_relu", "?lesson=fusion&paragraph=5", size=(1280, 720))
    expect(tab.page.locator("#lesson section[aria-current=true]")).to_be_in_viewport(ratio=0.3)
