"""The docs' examples run, their links lead somewhere, and the command reference is current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("packages/*/*.md")])
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```", re.M | re.S)
RUNNERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=name)
def test_examples_run(page, tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "HF_HUB_OFFLINE": "1"}
    for language, code in EXAMPLE.findall(page.read_text()):
        command = [*RUNNERS[language], code]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stderr}"


def test_links_lead_somewhere():
    broken = [
        f"{name(page)}: {link}"
        for page in PAGES
        for link in re.findall(r"\]\((?!http|#)([^)#\s]+)[^)]*\)", page.read_text())
        if not (page.parent / link).exists()
    ]
    assert broken == []


def test_the_command_reference_is_current():
    generated = subprocess.check_output([sys.executable, ROOT / "tools/command_reference.py"])
    assert generated == (ROOT / "docs/commands.md").read_bytes(), "run `make reference`"
