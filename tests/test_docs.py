import re
from pathlib import Path

import pytest

import echokern as ek

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    """All but those that need a cluster or a card, which have tests of their own."""
    found = re.findall(r"^echokern (.*)", "".join(examples(page, "sh")), re.MULTILINE)
    return [words for words in found if not re.search("--scheduler|cuda", words)]


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_examples_run_and_check_their_results(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page):
        assert "assert " in example
        exec(example, names)


@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.name)
def test_commands_run_and_write_what_they_name(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("simulate rossler --steps 400 --output data.csv")
    for words in commands(page):
        printed, written = cli(words).out, re.findall(r"--(?:output|plot) (\S+)", words)
        assert all(Path(name).stat().st_size for name in written)
        assert bool(printed) != ("--output" in words)


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^\.\. auto\w+:: (?:echokern\.)?(\w+)", (ROOT / "docs/api.rst").read_text(), re.MULTILINE)
    assert set(ek.__all__) <= set(listed)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[#)]", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
