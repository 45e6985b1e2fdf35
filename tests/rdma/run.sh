#!/usr/bin/env bash
# Builds the tests that need an RDMA device, runs them on soft-RoCE, and ends with their counts.
set -euo pipefail

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
# shellcheck source=dev
source "$here/../../dev"

configure "$release" true
build "$release" apps/cli/plait tests/rdma/rdma_test

log=$release/rdma-tests.log
status=0
# The other links have passed the conformance suite outside.
"$here/guest.sh" env PLAIT_CLI="$release/apps/cli/plait" "$release/tests/rdma/rdma_test" \
  --gtest_color=no --gtest_filter='-link_same_process.*:link_shm.*:link_tcp*' | tee "$log" || status=$?

# With a device at hand, a case that is skipped has failed, and so has a suite that did not run.
passes=$(grep -c '^\[       OK \]' "$log" || true)
failures=$(($(grep -c '^\[ RUN      \]' "$log" || true) - passes))
grep -q '^\[ RUN      \] link_verbs\.' "$log" || status=1
if ((status != 0 && failures == 0)); then failures=1; fi
echo "$passes passed, $failures failed"
((failures == 0))
