"""Adds up a folder of JUnit reports from GoogleTest and pytest.

With CI=true a skipped test counts as failed, unless it has "corpus" in its name or its pytest
marker skipped it, and ../shared is absent.
"""

import os
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

CORPUS = Path(__file__).resolve().parents[2] / "shared"


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    skip = case.find("skipped")
    if skip is None and case.get("result", "completed") == "completed":
        return "passed"
    name = f"{case.get('classname')}.{case.get('name')}"
    reason = "" if skip is None else skip.get("message", "")
    needs_corpus = "corpus" in name.lower() or "../shared" in reason
    if os.environ.get("CI") != "true" or (needs_corpus and not CORPUS.is_dir()):
        return "skipped"
    print(f"{name} did not run, and CI skips no test")
    return "failed"


def main(folder: Path) -> int:
    cpp: Counter[str] = Counter()
    python: Counter[str] = Counter()
    for report in sorted(folder.glob("*.xml")):
        counts = python if report.name == "pytest.xml" else cpp
        counts.update(outcome(case) for case in ElementTree.parse(report).iter("testcase"))
    total = cpp + python
    print(f"{cpp.total()} C++ tests and {python.total()} Python tests")
    print(f"{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
    return 0 if total["passed"] and not total["failed"] else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
