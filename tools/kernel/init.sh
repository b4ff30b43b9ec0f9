#!/busybox sh
# The guest's only process tree. It says where KASLR put things, then keeps the kernel busy with
# forks, pipes, page faults, /proc, and block I/O through the loop module.
/busybox mkdir -p /bin /dev /proc /tmp
/busybox --install -s /bin
mount -t proc proc /proc
mount -t devtmpfs dev /dev
insmod /loop.ko
dd if=/dev/zero of=/tmp/disk bs=64k count=16 2>/dev/null
losetup /dev/loop0 /tmp/disk

grep -E ' (_text|_etext)$' /proc/kallsyms
cat /proc/modules
echo READY

while :; do
  dd if=/dev/loop0 of=/dev/null bs=4k count=24 iflag=direct 2>/dev/null
  cat /proc/self/maps /proc/meminfo | wc >/tmp/count
done
