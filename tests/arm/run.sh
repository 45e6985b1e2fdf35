#!/usr/bin/env bash
# Cross-compiles the kernels and their tests for aarch64, runs them under qemu-user, and ends with
# their counts. With --full it also builds them as a release does, and for a CPU with SVE.
set -euo pipefail

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
# shellcheck source=dev
source "$here/../../dev"

directory=$root/build/arm
compiler=aarch64-linux-gnu-g++
packages=$directory/packages
libraries=$packages/usr/lib/aarch64-linux-gnu

# Each is the CPU to emulate, and the kernels' flags.
variants=('cortex-a72 -O1')
case $* in
  '') ;;
  --full) variants+=('cortex-a53 -O3' 'max -O3 -march=armv8.4-a+sve') ;;
  *) say "tests/arm/run.sh takes only --full" && exit 2 ;;
esac

# apt keeps its lists for arm64 here, so the system's own architectures stay as they are.
fetch_libraries() (
  local state=$directory/apt package
  rm -rf "$state"
  mkdir -p "$state/lists/partial"
  cd "$state"
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o Dir::State::lists="$state/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$state"
    -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)")
  "${apt[@]}" update
  "${apt[@]}" download libhwy1 libhwy-dev libfmt9 libfmt-dev libgtest-dev
  for package in *.deb; do dpkg-deb --extract "$package" unpacked; done
  mv unpacked "$packages"
  rm -rf "$state"
)

# compile FOLDER FLAGS SOURCES, on all cores.
compile() {
  mkdir -p "$1"
  # shellcheck disable=SC2086 # The flags are several words.
  printf '%s\0' "${@:3}" | (cd "$1" && xargs -0 -n 1 -P "$(nproc)" "$compiler" -c -std=c++20 \
    -Wall -Wextra -Wno-psabi -Wno-stringop-overflow -ffp-contract=off $2 \
    -I "$root" -I "$root/interfaces" -isystem "$packages/usr/include")
}

# emulate CPU PROGRAM [ARGUMENT...]
emulate() {
  qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH="$libraries" -cpu "$@" --gtest_color=no 2>&1
}

need g++-aarch64-linux-gnu:"$compiler" qemu-user:qemu-aarch64
[[ -d $packages ]] || fetch_libraries >&2

objects=$directory/objects
rm -rf "$objects"
mkdir -p "$objects"
# Joined, since their headers take longer to compile than they do.
printf '#include "%s"\n' interfaces/{graph/elementwise,host/text,collective/vocabulary}.cpp >"$objects/interfaces.cpp"
printf '#include "%s"\n' tests/platform/{move_kernel,tile_{fold,map,matmul,packed}}_test.cpp >"$objects/tests.cpp"
compile "$objects" -O1 "$objects"/*.cpp

passes=0 failures=0
for variant in "${variants[@]}"; do
  cpu=${variant%% *}
  folder=$objects/$cpu
  compile "$folder" "${variant#* }" "$root"/platform/devices/cpu/kernels/{,tiles/}*.cpp
  "$compiler" -o "$folder/tests" "$objects"/*.o "$folder"/*.o -L "$libraries" \
    -lgtest_main -lgtest -lhwy -lfmt

  status=0
  emulate "$cpu" "$folder/tests" >"$folder/log" || status=$?
  # The same program finds the dot products of a later CPU.
  if [[ $cpu == cortex-* ]]; then
    emulate neoverse-n1 "$folder/tests" --gtest_filter='Tile*.*OfThisCpu*:*Arm*' >>"$folder/log" || status=$?
  fi
  grep -vE '^(\[( RUN      |       OK |----------)\]|$)' "$folder/log" || true
  passed=$(grep -c '^\[       OK \]' "$folder/log" || true)
  lost=$(($(grep -c '^\[ RUN      \]' "$folder/log" || true) - passed))
  if ((lost == 0 && (status != 0 || passed == 0))); then lost=1; fi
  passes=$((passes + passed)) failures=$((failures + lost))
done
echo "$passes passed, $failures failed"
((failures == 0))
