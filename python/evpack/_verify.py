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
    """Why an obligation, such as R2, is not proven."""

    id: str
    obligation: str
    verdict: Verdict
    message: str
    fix: str
    waived: bool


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
    """What was found in all the packs. It is true only if `ok`."""

    exit_code: int
    packs: tuple[PackReport, ...]

    @property
    def ok(self) -> bool:
        """Whether every claim is proven or waived, and every required control passed."""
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


def verify(paths: StrPath | Iterable[StrPath], policy: StrPath) -> Report:
    """Judges packs, or folders of them, under a policy file.

    A bad verdict is a result. Raises Error if the policy or any pack cannot be read, or there is
    no pack.
    """
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    argv = [program("packverify"), "--format", "json", "--policy", _operand(policy)]
    argv += map(_operand, paths)
    ran = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    packs = json.loads(ran.stdout)["packs"] if ran.stdout and ran.returncode >= 0 else []
    if errors := [pack["error"] for pack in packs if "error" in pack]:
        raise Error("\n".join(errors))
    if not packs:
        raise Error(complaint(ran.stderr, ran.returncode))
    return Report(ran.returncode, tuple(map(_pack_report, packs)))
