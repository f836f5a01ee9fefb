"""Runs the cases. `scripts/test-web` starts it, in a network namespace of its own."""

import os
import sys
import tempfile
import time
import traceback
from fnmatch import fnmatch
from pathlib import Path

import meanwhile
import safety
import screens
import scripting
from playwright.sync_api import expect, sync_playwright
from rig import Rig

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def main() -> None:
    clk, chromium, axe, *patterns = sys.argv[1:]
    cases = screens.CASES + meanwhile.CASES + safety.CASES + scripting.CASES
    cases = [case for case in cases if any(fnmatch(case.__name__, pattern) for pattern in patterns or ["*"])]
    expect.set_options(timeout=45_000)
    failures = 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        for case in cases:
            began = time.monotonic()
            # Not in /tmp, which the sandbox replaces.
            with tempfile.TemporaryDirectory(prefix="clk-web-", dir="/var/tmp", ignore_cleanup_errors=True) as home:
                rig = Rig(clk, browser, Path(axe), Path(home))
                try:
                    case(rig)
                    assert not rig.complaints, "\n".join(rig.complaints)
                    print(f"ok    {case.__name__} ({time.monotonic() - began:.0f} s)", flush=True)
                except Exception:  # noqa: BLE001
                    failures += 1
                    print(f"FAIL  {case.__name__}\n{traceback.format_exc()}", flush=True)
                    if folder := os.environ.get("PICTURES"):
                        rig.page.screenshot(path=f"{folder}/failed-{case.__name__}.png", full_page=True)
                finally:
                    rig.close()
    print(f"{len(cases) - failures} of {len(cases)} passed")
    sys.exit(bool(failures) or not cases)


if __name__ == "__main__":
    main()
