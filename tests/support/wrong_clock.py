"""A wall clock that is wrong for one command."""

import pytest
from archive_tools import preloaded

WRONG_CLOCK = """
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec* now) {
  int result = (int)syscall(SYS_clock_gettime, clock, now);
  if (clock == CLOCK_REALTIME) now->tv_sec += atol(getenv("SHIFT"));
  return result;
}
"""


@pytest.fixture(scope="session")
def shifted(tmp_path_factory):
    """Gives the environment of a command whose wall clock is wrong by some seconds."""
    environment = preloaded(WRONG_CLOCK, tmp_path_factory.mktemp("clock"))
    return lambda seconds: environment | {"SHIFT": str(seconds)}
