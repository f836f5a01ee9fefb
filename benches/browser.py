"""Opens a page of `clk web` in Chromium, and prints how long it took to show, and what it costs once it is idle.

`benches/run` starts it with the Python that `scripts/test-web --install` has set up.
"""

import json
import shutil
import sys
import time

from playwright.sync_api import sync_playwright
from rig import cpu_seconds

IDLE_S = 10
SHOWN = """selector => new Promise((resolve, reject) => {
    setTimeout(() => reject(new Error(`${selector} never came`)), 30000);
    const look = () => requestAnimationFrame(document.querySelector(selector) ? () => setTimeout(resolve) : look);
    look();
})"""
GO_TO = """path => {
    history.pushState(null, "", path);
    dispatchEvent(new PopStateEvent("popstate"));
}"""


def main() -> None:
    link, selector, server, next_path = sys.argv[1:]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu", "--disable-background-networking"])
        system = browser.new_browser_cdp_session()
        page = browser.new_page()
        time.sleep(1)
        began = time.perf_counter()
        page.goto(link, wait_until="commit")
        if next_path:
            page.evaluate(SHOWN, ".screen")
            began = time.perf_counter()
            page.evaluate(GO_TO, next_path)
        page.evaluate(SHOWN, selector)
        shown = time.perf_counter() - began

        def cpu() -> tuple[float, float]:
            processes = system.send("SystemInfo.getProcessInfo")["processInfo"]
            return cpu_seconds(int(server)), sum(process["cpuTime"] for process in processes if process["type"] == "renderer")

        time.sleep(3)
        before = cpu()
        time.sleep(IDLE_S)
        of_server, of_page = ((after - earlier) / IDLE_S for earlier, after in zip(before, cpu(), strict=True))
    print(json.dumps({"shown": shown, "server": of_server, "page": of_page}))


if __name__ == "__main__":
    main()
