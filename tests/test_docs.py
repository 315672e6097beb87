"""The examples in the documentation run, their assertions hold, and its links and lists are whole."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator

import gpuforest

ROOT = Path(__file__).parents[1]
PAGES = "start", "textbook", "how-it-works", "inspection", "pictures", "serving", "accel", "differences"


@pytest.mark.parametrize("page", [f"{page}.md" for page in PAGES])
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    program = "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    assert "assert " in program
    exec(compile(program, page, "exec"), {})


@pytest.mark.parametrize("name", gpuforest.__all__)
def test_the_reference_has_every_public_name(name):
    public, names = getattr(gpuforest, name), {name}
    if hasattr(public, "fit"):
        model = public().set_params(**{key: True for key in ("bootstrap", "oob_score") if key in public().get_params()})
        names |= set(dir(model.fit(np.arange(40.0)[:, None], np.arange(40) % 2))) - set(dir(BaseEstimator))
    listed = set(re.findall(r"`(?:gpuforest\.)?(\w+)", (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")))
    assert not {name for name in names - listed if not name.startswith(("_", "set_"))}


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], path
