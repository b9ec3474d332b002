"""What the programs say of themselves."""

import re

from conftest import run_command


def declared_options(*command):
    """Each command, with the long options that its --help lists."""
    head, _, tail = run_command(*command, "--help").stdout.partition("\nSubcommands:\n")
    yield command, set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", head, re.M))
    for name in re.findall(r"^  ([a-z][\w-]*) ", tail, re.M):
        yield from declared_options(*command, name)
