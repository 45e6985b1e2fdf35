#!/usr/bin/env bash
# Runs jobs, and the tests of what a sandbox changes, under gVisor. Ends with their counts.
set -euo pipefail

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
# shellcheck source=dev
source "$here/../../dev"

need runsc:runsc iproute2:ip
configure "$release" true
build "$release" apps/cli/plait tests/system/system_test

plait=$release/apps/cli/plait
log=$release/gvisor-tests.log
passes=0
failures=0

# sandbox NETWORK COMMAND...: it sees this machine's files, and its changes to them stay inside.
sandbox() { timeout 60 runsc --rootless --network="$1" "do" "${@:2}" </dev/null 2>&1 | cat; }

# check NAME COMMAND...
check() {
  if "${@:2}" >"$log"; then
    echo "passed: $1"
    passes=$((passes + 1))
  else
    cat "$log"
    echo "FAILED: $1"
    failures=$((failures + 1))
  fi
}

# The ranks of one sandbox are one host, or they could not use shared memory.
check_job() { check "$*" sandbox none "$plait" "$@"; }

run_system_tests() {
  sandbox none "$release/tests/system/system_test" --gtest_color=no --gtest_filter="$1" &&
    grep -q '^\[       OK \]' "$log"
}

# run_in_two_sandboxes TRANSPORT: one rank in each. They share a loopback that nothing else has.
run_in_two_sandboxes() {
  export -f sandbox
  # shellcheck disable=SC2016 # The inner shell expands these.
  PLAIT_SIZE=2 PLAIT_ROOT=127.0.0.1:29500 PLAIT_SOCKET_IFNAME=lo PLAIT_SECRET=$SRANDOM$SRANDOM$SRANDOM \
    unshare --map-root-user --net bash -o pipefail -c '
      ip link set lo up
      PLAIT_RANK=1 sandbox host "$@" &
      PLAIT_RANK=0 sandbox host "$@"
      status=$?
      wait $! && exit $status' - "$plait" soak --calls 20 --transport "$1"
}

two_sandboxes_share_no_memory() {
  ! run_in_two_sandboxes shm && grep -q 'are on different hosts' "$log"
}

if ! reason=$(sandbox none true); then
  echo "gVisor cannot start on this machine: ${reason:-runsc failed}"
  echo "0 passed, 0 failed, 1 skipped"
  exit 0
fi

check_job info
check_job bench all_reduce --ranks 2 --transport shm --buffers shared -e 1M -f 16 -n 3
check_job soak --ranks 3 --transport shm --calls 50
check_job soak --ranks 2 --transport tcp --calls 50
for tests in 'SharedBuffers.AreZeroed*' 'Forks.*'; do
  check "$tests" run_system_tests "$tests"
done
check "two sandboxes run a job" run_in_two_sandboxes auto
check "two sandboxes share no memory" two_sandboxes_share_no_memory

echo "$passes passed, $failures failed"
((failures == 0))
