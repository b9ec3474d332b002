"""Judges packs, through `packverify`."""

import json
import os
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from evpack._process import Error, StrPath, complaint, program

Verdict = Literal["proven", "refuted", "unproven"]


@dataclass(frozen=True)
class Finding:
    """Why an obligation, such as R2, is not proven.

    `code` says what kind of finding it is, whatever the words. `depends_on` has the ids of the
    findings whose cause is also this one's.
    """

    id: str
    obligation: str
    verdict: Verdict
    message: str
    fix: str
    waived: bool
    code: str = ""
    depends_on: tuple[str, ...] = ()


@dataclass(frozen=True)
class PackReport:
    """What was found in one pack. `details` is all of packverify's JSON for it."""

    path: str
    integrity: Literal["sealed", "unsealed", "untrusted", "tampered"]
    run_id: str
    verdicts: dict[str, Verdict]
    findings: tuple[Finding, ...]
    details: dict[str, Any] = field(repr=False)


@dataclass(frozen=True)
class Report:
    """What was found in all the packs. It is true only if `ok`.

    `errors` tells of attempts without a pack, and of rosters that are not whole. `summary` is
    that object of packverify's JSON.
    """

    exit_code: int
    packs: tuple[PackReport, ...]
    errors: tuple[str, ...]
    summary: dict[str, Any] = field(repr=False)

    @property
    def ok(self) -> bool:
        """Whether every pack passed, or in an audit could be judged, and none is missing."""
        return self.exit_code == 0

    def __bool__(self) -> bool:
        return self.ok


def _findings(pack: dict[str, Any]) -> Iterator[Finding]:
    of_claims = [each for claim in pack["claims"].values() for each in claim["obligations"]]
    for obligation in pack["preconditions"] + of_claims + pack["controls"]:
        for found in obligation["findings"]:
            yield Finding(
                id=found["id"],
                obligation=obligation["id"],
                verdict=found["verdict"],
                message=found["message"],
                fix=found["fix"],
                waived=found["waiver"] is not None,
                code=found["code"],
                depends_on=tuple(found["depends_on"]),
            )


def _pack_report(pack: dict[str, Any]) -> PackReport:
    return PackReport(
        path=pack["path"],
        integrity=pack["integrity"],
        run_id=pack["run_id"],
        verdicts={name: claim["verdict"] for name, claim in pack["claims"].items()},
        findings=tuple(_findings(pack)),
        details=pack,
    )


def _operand(path: StrPath) -> str:
    name = os.fspath(path)
    return f"./{name}" if name.startswith("-") else name


def _operands(paths: StrPath | Iterable[StrPath]) -> list[str]:
    return [_operand(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def verify(
    paths: StrPath | Iterable[StrPath],
    policy: StrPath,
    *,
    roster: StrPath | Iterable[StrPath] = (),
    audit: bool = False,
) -> Report:
    """Judges packs, or folders of them, under a policy file and against any rosters.

    A bad verdict or a missing attempt is a result. Raises Error if the policy, a roster or any
    pack cannot be read, or there is no pack.
    """
    argv = [program("packverify"), "--format", "json", "--policy", _operand(policy)]
    argv += [word for path in _operands(roster) for word in ("--roster", path)]
    argv += ["--audit"] * audit + _operands(paths)
    ran = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    try:
        report = json.loads(ran.stdout)
    except ValueError:
        raise Error(complaint(ran.stderr, ran.returncode)) from None
    summary = report["summary"]
    errors = tuple(pack["error"] for pack in report["packs"] if "error" in pack)
    # What is wrong with a roster that could be read, or missing from it, is a result.
    rosters = {each["path"] for each in summary["rosters"]}
    if any("error" in pack and pack["path"] not in rosters for pack in report["packs"]):
        raise Error("\n".join(errors))
    packs = tuple(_pack_report(pack) for pack in report["packs"] if "error" not in pack)
    return Report(ran.returncode, packs, errors, summary)
