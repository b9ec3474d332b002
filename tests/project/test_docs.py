"""Runs every command in README.md, docs/, spec/ and examples/.

The blocks of one page run in order, in one shell, in a fresh copy of the repository, with the
programs on PATH and in build/bin. So a page can name the repository's files, and `cd` lasts.

- An `sh` block must succeed.
- A `console` block holds `$ command` lines, each followed by its output, standard error included.
  `...` stands for any text, and alone on a line for any number of lines. A command that shows no
  output must print none and succeed. One that shows output may fail; `$ echo $?` shows how.
  A command goes on after a line that ends in a backslash.
- `./dev` cannot build or test from inside a test, so here it only checks that its verb is real, and
  test_dev.py runs those. `./dev demo` does run the demo, less the build.
- test_cluster.py runs the page that needs a cluster.
- A page that starts Squid or litewitness runs only with --all.
- No other block runs, so `bash`, `shell` and the like are refused.
"""

import pytest
from conftest import ROOT
from pages import LITEWITNESS, SQUID, run_page

MANUAL = ("README.md", "docs/**/*.md", "spec/**/*.md", "examples/*/README.md")
PAGES = sorted(page for pattern in MANUAL for page in ROOT.glob(pattern))
PAGES.remove(ROOT / "docs" / "cluster.md")


def as_case(page):
    starts_server = any(word in page.read_text() for word in (SQUID, LITEWITNESS))
    marks = [pytest.mark.full] if starts_server else []
    return pytest.param(page, id=str(page.relative_to(ROOT)), marks=marks)


@pytest.mark.parametrize("page", [as_case(page) for page in PAGES])
def test_the_commands_on_a_page_work(page, tmp_path):
    run_page(page.read_text(), tmp_path)


def test_blocks_share_a_shell_and_dots_match_anything(tmp_path):
    page = (
        "```sh\n./dev test --all\ncd schema\n```\n"
        "  ```console\n  $ pwd\n  .../schema\n  $ seq \\\n  4; false\n  1\n  ...\n  4\n"
        "  $ echo $?\n  1\n  $ touch seen\n  ```\n"
    )
    run_page(page, tmp_path)
    assert (tmp_path / "evpack" / "schema" / "seen").exists()


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("sh\nfalse\ntrue", "this failed"),
        ("sh\nfalse && true", "this failed"),
        ("sh\n./dev deploy", "cannot do 'deploy'"),
        ("console\n$ false", "this failed"),
        ("console\n$ seq 2\n1", "but the page says"),
        ("bash\ntrue", "make this `bash` block"),
    ],
)
def test_a_wrong_page_fails(block, complaint, tmp_path):
    with pytest.raises(AssertionError, match=complaint):
        run_page(f"```{block}\n```\n", tmp_path)
