#!/bin/busybox sh
# The guest's first process: lays a scratch layer over the host's read-only root, then runs /job.
set -e
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
mkdir -p /host /scratch /new
mount -t 9p -o trans=virtio,version=9p2000.L,ro,msize=512000,cache=loose host /host
mount -t tmpfs tmpfs /scratch
mkdir /scratch/upper /scratch/work
mount -t overlay -o lowerdir=/host,upperdir=/scratch/upper,workdir=/scratch/work overlay /new
mount -t proc proc /new/proc
mount -t sysfs sysfs /new/sys
mount -t cgroup2 cgroup2 /new/sys/fs/cgroup
mount -t devtmpfs devtmpfs /new/dev
mount -t tmpfs tmpfs /new/run
mkdir -p /new/dev/pts /new/dev/shm /new/run/out /new/run/bin
mount -t devpts devpts /new/dev/pts
mount -t 9p -o trans=virtio,version=9p2000.L out /new/run/out
cp /bin/busybox /new/run/bin/
cp /job /new/run/
ip link set lo up
hostname guest
exec switch_root /new /run/bin/busybox sh -c '
    export PATH=/run/bin:/usr/sbin:/usr/bin:/sbin:/bin
    busybox mount --make-rshared /
    busybox sh /run/job >/run/out/scenario.log 2>&1
    busybox poweroff -f'
