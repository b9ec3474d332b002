#!/bin/bash
# sanitized.sh build KIND TARGET...  builds in build/KIND, where KIND is address or thread.
# sanitized.sh run COMMAND...        runs what was built there.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

if [[ $1 == build ]]; then
  cmake -S "$root" -B "$root/build/$2" -G Ninja -DCMAKE_C_COMPILER=clang \
    -DCMAKE_CXX_COMPILER=clang++ -DEVPACK_SANITIZE="$2" -DEVPACK_TOOLS=OFF -DEVPACK_TESTS=ON
  exec cmake --build "$root/build/$2" --target "${@:3}" \
    --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}"
fi

export UBSAN_OPTIONS=print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1
# Older sanitizers crash at start where the kernel randomises many address bits. Some containers
# refuse to turn that off.
if setarch -R true 2>/dev/null; then exec setarch -R "${@:2}"; fi
exec "${@:2}"
