"""The manual's links lead somewhere, and it mentions each command and option."""

import re

import pytest
from conftest import ROOT
from help_pages import declared_options

FOLDERS = [path for path in ROOT.iterdir() if not path.name.startswith((".", "build"))]
PAGES = sorted([*ROOT.glob("*.md"), *(page for path in FOLDERS for page in path.glob("**/*.md"))])


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def anchors(page):
    """As GitHub names headings: a repeated one gets a number."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {*names, *(f"{name}-{n}" for name in names for n in range(1, names.count(name)))}


def broken_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_every_relative_link_resolves():
    assert ROOT / "docs" / "importers" / "squid.md" in PAGES
    assert [(str(page), link) for page in PAGES for link in broken_links(page)] == []


def test_a_broken_link_is_found(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "# The `a` page\n```sh\n# comment\n```\n"
        "[1](#the-a-page) [2](a.md) [3](https://a.test/b) [4](b.md) [5](a.md#comment)\n"
    )
    assert list(broken_links(page)) == ["b.md", "a.md#comment"]


@pytest.mark.parametrize("program", ["evpack", "packverify"])
def test_each_option_is_on_a_page_that_names_its_command(program):
    texts = [page.read_text().replace("-o ", "--output ") for page in PAGES]
    missing = []
    for words, options in declared_options(program):
        command = " ".join(words)
        about = "".join(text for text in texts if command in text)
        mentioned = {"--help", "--version", *re.findall(r"--[\w-]+", about)}
        missing += [f"{command} {option}" for option in options - mentioned]
        missing += [] if about else [command]
    assert missing == []


def test_each_obligation_has_one_file_which_opens_with_the_specs_own_words():
    text = (ROOT / "spec" / "claims.md").read_text()
    prose = re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", " ".join(text.replace("*", "").split()))
    titles = re.findall(r"(?m)^### ([PRAS]\d .*)", text)
    assert len(titles) == len(list((ROOT / "verifier" / "claims").glob("*.cc"))) == 17
    for title in titles:
        (file,) = (ROOT / "verifier" / "claims").glob(f"{title[:2].lower()}_*.cc")
        opening = " ".join(file.read_text().partition("#include")[0].replace("//", "").split())
        assert opening.startswith(f'{title}: "')
        for words in re.split(r"\.\.\.|\. ", opening.split('"')[1]):
            assert words.strip(" .,") in prose, file.name
