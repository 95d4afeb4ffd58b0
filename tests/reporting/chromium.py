"""Run a page in a real browser."""

import json
import os
import shutil
import subprocess

import pytest
from selectolax.lexbor import LexborHTMLParser

_CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
).split()


def run_in_browser(directory, driver_html):
    """Load `driver_html` in Chromium, and return the JSON that it writes into its <pre>.

    A report's Content Security Policy blocks added scripts, so the driver embeds the report in an iframe.
    """
    if not _CHROMIUM:
        pytest.skip("needs chromium on PATH")
    (directory / "driver.html").write_text(driver_html)
    root_flags = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [_CHROMIUM, *_FLAGS, *root_flags, f"--user-data-dir={directory / 'profile'}"]
    process = subprocess.run(
        [*command, (directory / "driver.html").as_uri()], capture_output=True, timeout=120, check=True
    )
    return json.loads(LexborHTMLParser(process.stdout).css_first("pre").text())
