#!/usr/bin/env bash
# Builds and runs projects outside the checkout, as a user would: against an install that has been
# moved, with pkg-config and with CMake; and with Plait as a Meson subproject. That one compiles all
# of Plait again, so it is only configured, unless --full is given.
# shellcheck disable=SC2317 # The checks are called by name.
set -euo pipefail

root=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../..")
# shellcheck source=dev
source "$root/dev"
[[ -z $* || $* == --full ]] || { say "tests/embedding/run.sh takes only --full" && exit 2; }
need cmake:cmake "${build_packages[@]}" "${test_packages[@]}"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix=$scratch/moved
plait=$prefix/bin/plait
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig PLAIT_SOCKET_IFNAME=lo

sums_to_3() {
  diff <(printf 'rank %d of 2: the sum is 3\n' 0 1) <(timeout 60 "$plait" launch --ranks 2 -- "$1" | sort)
}

# compile PACKAGES COMMAND
compile() {
  local flags
  read -ra flags < <(pkg-config --cflags --libs "$1")
  "${@:2}" "${flags[@]}"
}

the_install_can_be_moved() {
  "$root/dev" install "$scratch/first"
  mv "$scratch/first" "$prefix"
  cp -r "$prefix/share/plait/examples" .
  cp "$root"/apps/examples/{first_program.cpp,hccl_all_reduce.c,hccl_timing.c} examples
  if grep -rlF -e "$scratch/first" -e "$root/" "$prefix"/{include,lib/cmake,lib/pkgconfig}; then false; fi
}

# Each must be the C API's, or be named in a public header.
only_public_symbols_are_exported() {
  local symbols name
  symbols=$(nm -DC --defined-only "$prefix/lib/libplait.so" | cut -d ' ' -f 3- | sed -E 's/^(typeinfo|vtable)( name)? for //')
  if grep -v '^plait::' <<<"$symbols"; then false; fi
  while read -r name; do
    grep -qrE "PLAIT_API .*\b$name\b" "$prefix/include" || { echo "$name is exported" && false; }
  done < <(sed -E 's/^plait::(\w+).*/\1/' <<<"$symbols" | sort -u)
  if nm -D --defined-only "$prefix/lib/libplait-hccl.so" | grep -vE ' (Hccl|acl)'; then false; fi
}

a_program_builds_with_pkg_config() {
  compile plait c++ -std=c++20 examples/first_program.cpp -o first_program
  sums_to_3 ./first_program
}

a_program_for_hccl_builds_as_c_and_as_cpp() {
  local strict=(-Wall -Wextra -pedantic -Werror examples/hccl_all_reduce.c)
  compile plait-hccl cc -std=c99 "${strict[@]}" -o as_c
  compile plait-hccl c++ -xc++ "${strict[@]}" -o as_cpp
  timeout 60 ./as_c threads 2
  timeout 60 ./as_cpp processes 2
  compile plait-hccl cc -std=c99 examples/hccl_timing.c -o timing
  timeout 60 ./timing 0 1 root-info root_info profile
}

a_plugin_builds_with_pkg_config() {
  (($(wc -l <examples/tree_all_reduce.cpp) < 60))
  compile plait-extension c++ -std=c++20 -shared -fPIC examples/tree_all_reduce.cpp -o tree.so
  PLAIT_ALGO=tree PLAIT_PLUGINS=tree.so sums_to_3 ./first_program
}

the_guides_print_what_they_show() {
  local guide
  for guide in cpp algorithms-and-passes; do
    mkdir "$guide"
    env -C "$guide" PATH="$prefix/bin:$PATH" \
      python3 "$root/tests/manual/follow_guide.py" "$root/docs/guides/$guide.md"
  done
}

the_examples_build_with_cmake() {
  PKG_CONFIG_PATH='' cmake -S examples -B cmake -G Ninja -DCMAKE_PREFIX_PATH="$prefix" \
    -DCMAKE_BUILD_TYPE=None
  cmake --build cmake
  for plugin in cmake/lib*.so; do "$plait" check --plugin "$plugin"; done
  timeout 60 "$plait" launch --ranks 2 -- cmake/host | grep 'sum is 3; the monitor heard of a link'
  cmake/fixed_tiles_test
}

plait_configures_as_a_meson_subproject() {
  mkdir -p host/subprojects
  ln -s "$root" host/subprojects/plait
  cp "$root/tests/embedding/meson.build" examples/first_program.cpp host
  PKG_CONFIG_PATH='' meson setup host/build host --buildtype=plain
  ninja -C host/build -t inputs first_program | grep -F subprojects/plait/apps/library/libplait.so
}

plait_builds_as_a_meson_subproject() {
  ninja -C host/build first_program
  ldd host/build/first_program | grep -F host/build/subprojects/plait
  sums_to_3 host/build/first_program
}

cd "$scratch"
passes=0 failures=0
for check in the_install_can_be_moved only_public_symbols_are_exported \
  a_program_builds_with_pkg_config a_program_for_hccl_builds_as_c_and_as_cpp \
  a_plugin_builds_with_pkg_config the_guides_print_what_they_show the_examples_build_with_cmake \
  plait_configures_as_a_meson_subproject ${1:+plait_builds_as_a_meson_subproject}; do
  # Not as the condition of an `if`, where a failing command would not end it.
  set +e
  (
    set -e
    "$check"
  ) &>log
  status=$?
  set -e
  if ((status == 0)); then
    echo "ok      $check"
    passes=$((passes + 1))
  else
    tail -n 40 log
    echo "FAILED  $check"
    failures=$((failures + 1))
  fi
done
echo "$passes passed, $failures failed"
((failures == 0))
