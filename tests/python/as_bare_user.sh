#!/usr/bin/env bash
# Usage: as_bare_user.sh FOLDERS -- COMMAND
#
# Runs a command as the user nobody, on what looks like a machine with no compiler and none of the
# libraries that Plait is built from. That user can reach FOLDERS, even below a closed folder such
# as /root. Needs root; all mounts are in a namespace of its own.
set -euo pipefail
shopt -s nullglob

if [[ ${1:-} != --inside ]]; then exec unshare --mount "$0" --inside "$@"; fi
shift

for file in /usr/{,local/}lib{,64,/*-linux-gnu}/lib{capnp,kj,fmt,spdlog,hwloc,hwy,ibverbs,plait}[-.]*so* \
  /usr/bin/{cc,c++,gcc,g++,clang,clang++,ld,as}; do
  if [[ -f $file ]]; then mount --bind /dev/null "$file"; fi
done

# A descriptor keeps each folder within reach while an empty one covers what was above it.
declare -A descriptors
while [[ $1 != -- ]]; do
  exec {descriptor}<"$1"
  descriptors[$1]=$descriptor
  shift
done
shift
for folder in "${!descriptors[@]}"; do
  above=$folder
  while above=$(dirname "$above") && [[ $above != / ]]; do
    if [[ -d $above && $(stat -c %A "$above") == *[-T] ]]; then
      mount -t tmpfs -o mode=755 none "$above"
    fi
  done
done
umask 022
for folder in "${!descriptors[@]}"; do
  mkdir -p "$folder"
  mount --no-canonicalize --bind "/proc/self/fd/${descriptors[$folder]}" "$folder"
done

exec setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
