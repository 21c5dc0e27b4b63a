"""The version, and the manual's links and commands."""

import re

import pytest
import yaml
from helpers import REPOSITORY, planned
from typer.main import get_command
from typer.testing import CliRunner

from fundusbench.cli.app import app
from fundusbench.runtime.digests import code_of
from fundusbench.util.version import VERSION

PAGES = [*REPOSITORY.glob("*.md"), *sorted(REPOSITORY.glob("docs/*.md"))]


def test_the_version_is_the_same_everywhere():
    citation = yaml.safe_load((REPOSITORY / "CITATION.cff").read_text())
    assert citation["version"] == VERSION
    assert citation["authors"] == [{"name": "The fundusbench contributors"}]
    assert f"\n## {VERSION}\n" in (REPOSITORY / "CHANGELOG.md").read_text()
    assert CliRunner().invoke(app, ["--version"]).output == f"fundusbench {VERSION}\n"


def test_a_new_version_reruns_only_the_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jobs, version = planned().plan.jobs, "VERSION in version.py"
    assert [name for name, job in jobs.items() if version in code_of(job.roots).definitions] == ["figures"]
    assert not [name for name, job in jobs.items() if job.model and version in job.model.recipe.definitions]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_of_the_manual_leads_somewhere():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/([\w-]+\.md)\)", (REPOSITORY / "README.md").read_text())
    assert {*listed} == {page.name for page in REPOSITORY.glob("docs/*.md")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manual_names_only_commands_and_options_that_exist(page):
    commands = get_command(app).commands
    for name, rest in re.findall(r"(?:^|`|\$ )fundusbench ([a-z-]{3,})([^`#\n]*)", page.read_text(), re.M):
        if name not in ("run", "sweep", "--help", "--version"):  # the first two also take Snakemake's options
            known = {option for parameter in commands[name].params for option in parameter.opts}
            assert {*re.findall(r"--[a-z-]+", rest)} <= known, f"fundusbench {name}{rest}"
