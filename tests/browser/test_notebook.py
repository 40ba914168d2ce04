"""`show()` in a real Jupyter kernel, and the frame that it displays in a real browser."""

from jupyter_client.manager import run_kernel

CELL = "import passlens; address = passlens.compile('conv_bn_relu').show()"


def test_a_notebook_shows_the_page_in_place_and_goes_on(browser, tmp_path):
    shown = []
    with run_kernel(kernel_name="python3", startup_timeout=120) as kernel:
        reply = kernel.execute_interactive(CELL, output_hook=shown.append, timeout=120)
        assert reply["content"]["status"] == "ok"
        [frame] = [
            each["content"]["data"]["text/html"] for each in shown if each["msg_type"] == "display_data"
        ]
        (tmp_path / "notebook.html").write_text(frame)
        with browser.tab((tmp_path / "notebook.html").as_uri(), faults=[]) as tab:  # the frame is elsewhere
            tab.page.goto(tab.url)
            inside = tab.page.frame_locator("iframe")
            inside.locator("body[data-step=import]").wait_for(state="attached")
            inside.locator(".step[data-name=fuse_ops] .step-name").click()
            inside.locator("body[data-step=fuse_ops]").wait_for(state="attached")
