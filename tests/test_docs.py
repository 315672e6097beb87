"""The examples in the documentation run, and their assertions hold."""

import re
from pathlib import Path

import pytest

PAGES = "start", "textbook", "how-it-works", "inspection", "pictures", "serving", "accel", "differences"


@pytest.mark.parametrize("page", [f"{page}.md" for page in PAGES])
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).parents[1] / "docs" / page).read_text(encoding="utf-8")
    program = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    assert "assert " in program
    exec(compile(program, page, "exec"), {})
