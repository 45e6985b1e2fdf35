#!/usr/bin/env bash
# Usage: guest.sh COMMAND [ARGUMENTS]
#
# Runs a command in a QEMU guest that has a soft-RoCE device, rxe0, and returns its output (both
# streams as one) and its status. The guest sees this machine's files, read-only, starts in the
# current directory, and has no network but itself. GUEST_TIMEOUT limits it, in seconds.
set -euo pipefail

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
# shellcheck source=dev
source "$here/../../dev"

cache=$root/build/guest
modules=(virtio_pci 9pnet_virtio 9p overlay dummy crc32_generic rdma_rxe ib_uverbs)
PATH=$PATH:/usr/sbin:/sbin

kernel_package() {
  apt-cache depends linux-image-amd64 2>/dev/null | awk '$1 == "Depends:" { print $2; exit }'
}

download_kernel() {
  local package
  package=$(kernel_package) && [[ -n $package ]] && apt-get -qq download "$package"
}

# Keeps the kernel and the modules that the guest loads, numbered in the order of loading.
fetch_kernel() {
  local unpacked=$scratch/kernel base file count=10
  say "unpacking Debian's kernel in build/guest"
  mkdir -p "$unpacked" "$cache/modules"
  (cd "$scratch" && { download_kernel || { apt_get update && download_kernel; }; }) >&2
  dpkg-deb --extract "$scratch"/linux-image-*.deb "$unpacked"
  base=$unpacked
  [[ -d $base/lib/modules ]] || base=$unpacked/usr
  local versions=("$base"/lib/modules/*)
  local version=${versions[0]##*/}
  depmod --basedir "$base" "$version"
  modprobe --config /dev/null --dirname "$base" --set-version "$version" --show-depends \
    --all "${modules[@]}" | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >"$scratch/modules"
  while read -r file; do
    cp "$file" "$cache/modules/$((count++))-${file##*/}"
  done <"$scratch/modules"
  mv "$unpacked"/boot/vmlinuz-* "$cache/vmlinuz"
}

make_initramfs() {
  local tree=$scratch/initramfs
  mkdir -p "$tree"/{bin,dev,host,upper,work}
  cp /bin/busybox "$tree/bin/"
  cp -r "$cache/modules" "$tree/"
  install -m 755 "$here/init.sh" "$tree/init"
  printf 'cd %q && %s\n' "$PWD" "${*@Q}" >"$tree/command"
  (cd "$tree" && find . | busybox cpio -o -H newc 2>/dev/null) >"$scratch/initramfs.cpio"
}

# The three serial ports carry the kernel's log, the command's output, and its status.
boot() {
  local accelerator=tcg
  if [[ -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then accelerator=kvm:tcg; fi
  timeout --foreground "${GUEST_TIMEOUT:-900}" qemu-system-x86_64 \
    -machine accel="$accelerator" -cpu max -smp 2 -m 2G \
    -nodefaults -nic none -display none -no-reboot \
    -kernel "$cache/vmlinuz" -initrd "$scratch/initramfs.cpio" \
    -append 'console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests' \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -serial file:"$scratch/console" -serial stdio -serial file:"$scratch/status" </dev/null
}

if (($# == 0)) || [[ $1 == -* ]]; then
  sed -n '2,6s/^# \?//p' "$0" >&2
  exit 2
fi
need qemu-system-x86:qemu-system-x86_64 busybox-static kmod:depmod iproute2:rdma ibverbs-providers
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
[[ -f $cache/vmlinuz ]] || fetch_kernel
make_initramfs "$@"
boot || say "QEMU failed, or ran out of time"
status=$(tr -dc 0-9 <"$scratch/status")
if [[ -z $status ]]; then
  say "the guest did not finish the command; its console ends with:"
  tail -n 40 "$scratch/console" >&2
fi
exit "${status:-125}"
