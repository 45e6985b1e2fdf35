#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. If it fails, the kernel panics and QEMU exits.
set -eu

/bin/busybox --install -s /bin
mount -t devtmpfs none /dev
for module in /modules/*; do insmod "$module"; done

mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
mount -t proc none /host/proc
mount -t sysfs none /host/sys
mount -t devtmpfs none /host/dev
mkdir /host/dev/shm
mount -t tmpfs none /host/dev/shm
ln -s /proc/self/fd /host/dev/fd
# Writable, in the guest's memory, without hiding a checkout that lies there.
mount -t overlay -o lowerdir=/host/tmp,upperdir=/upper,workdir=/work none /host/tmp

on_host_root() {
  env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin PLAIT_TEST_RDMA=1 \
    /bin/chroot /host /bin/bash -c "$1"
}

ip link set lo up
ip address add 127.9.0.1/16 dev dummy0
ip link set dummy0 mtu 9000 up
on_host_root 'rdma link add rxe0 type rxe netdev dummy0'
chmod a+rw /dev/infiniband/*

stty -F /dev/ttyS1 raw 115200
{
  status=0
  on_host_root "$(cat /command)" </dev/null 2>&1 || status=$?
  echo "$status" >/status
} | cat >/dev/ttyS1
cat /status >/dev/ttyS2
poweroff -f
