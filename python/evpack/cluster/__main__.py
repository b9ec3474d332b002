"""The arguments of `python -m evpack.cluster`, and how it ends."""

import argparse
import importlib.util
import signal
import sys
from pathlib import Path

from evpack._process import Error

NAME = "python -m evpack.cluster"


def _parse() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        prog=NAME,
        usage="%(prog)s ARCHIVE --policy FILE --tables DIR [OPTION...]",
        description="Audit an archive on a Ray cluster, and write what its runs did as Parquet.",
        epilog="Other options go after ARCHIVE. They, the report and the exit code are those of "
        "`evpack archive audit`.",
        allow_abbrev=False,
    )
    parser.add_argument("archive", metavar="ARCHIVE", help="a folder, or s3://BUCKET/PREFIX")
    parser.add_argument("--policy", metavar="FILE", required=True, help="the reviewer's policy")
    parser.add_argument(
        "--tables", metavar="DIR", type=Path, required=True, help="a new folder for the tables"
    )
    parser.add_argument(
        "--address",
        metavar="HOST:PORT",
        help="the head of a Ray cluster, or `auto`; unless given, this machine does all the work",
    )
    parser.add_argument(
        "--jobs", metavar="N", type=int, default=0, help="tasks at once; one a core, unless given"
    )
    arguments, others = parser.parse_known_args()
    if arguments.jobs < 0:
        parser.error("--jobs cannot be negative")
    return arguments, [f"--policy={arguments.policy}", *others]


def _run(arguments: argparse.Namespace, options: list[str]) -> int:
    for module in ("pyarrow", "ray") if arguments.address else ("pyarrow",):
        if importlib.util.find_spec(module) is None:
            raise Error(f"{module} is not installed; run `pip install 'evpack[cluster]'`")
    from evpack.cluster._audit import audit

    return audit(arguments.archive, options, arguments.tables, arguments.address, arguments.jobs)


def main() -> int:
    arguments, options = _parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run(arguments, options)
    except (Error, OSError) as error:
        print(f"{NAME}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(f"{NAME}: interrupted, so there are no tables", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
