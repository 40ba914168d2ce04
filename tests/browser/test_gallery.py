from playwright.sync_api import expect

from passlens.teaching.library import Library

BUGS = [each for each in Library().lessons() if each.kind == "bug"]


def test_a_bug_is_hunted_with_its_cause_covered_until_it_is_asked_for(open_tab):
    """The last two, where a node is to be selected. app/server/test_lesson_routes.py walks them all."""
    tab = open_tab("conv_bn_relu", f"?lesson={BUGS[-2].name}")
    covered = tab.page.locator("#lesson section.cause.covered")
    for bug in BUGS[-2:]:
        tab.shows("#lesson header", bug.title)
        tab.in_paragraph(1)
        hunt = tab.page.locator("#lesson section.plain .exercise")
        hunt.locator(".solve").click()
        expect(hunt).to_have_attribute("data-state", "passed")
        expect(covered).to_have_count(sum(each.kind == "cause" for each in bug.paragraphs))
        covered.locator(".cover").click()
        expect(covered).to_have_count(0)
        tab.page.locator("#lesson section.cause").last.click(position={"x": 8, "y": 8})
        tab.in_paragraph(len(bug.paragraphs))
        tab.page.click("#lesson footer .primary")


def test_a_reader_switches_the_assertions_off_and_finds_the_victim(open_tab):
    tab = open_tab("conv_bn_relu", "?lesson=short_inferer&paragraph=2")
    section = tab.in_paragraph(2)
    tab.shows("#model-menu", "wide")
    tab.page.locator("#tabs").get_by_text("Memory").click()
    tab.page.locator("#memory").get_by_text("Run", exact=True).click()
    tab.shows("#memory-side", "corrupt mean")
    tab.page.get_by_text("Switch the assertions off").click()
    tab.shows("#memory .stats", "1,536 of 2,048 elements corrupted")
    expect(tab.page.locator("#memory-corruption .heatmaplayer image")).to_be_visible()
    tab.page.locator("#memory-side").get_by_text("average").click()
    section.locator("[type=submit]").click()
    expect(section.locator(".exercise")).to_have_attribute("data-state", "passed")
