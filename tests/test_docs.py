import re

import pytest
from helpers import ROOT

PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES += sorted(ROOT.glob("projects/*/README.md"))
EXAMPLES = {
    "chirality.md": "lifted",
    "formats.md": "graphs",
    "graph-cuts.md": "states",
    "matching.md": "matching",
    "pictures.md": "graphs",
}


@pytest.mark.parametrize(("page", "name"), EXAMPLES.items())
def test_the_python_examples_run(page, name):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    variables = {}
    exec(code, variables)
    assert len(variables[name]) > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text()):
        assert (page.parent / target).exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
