# The rest of the initrd's init: see images/kernel.py. "$@" is the agent's command line.
rm /disk/start
mount -t erofs -o ro "$(device image)" /root
mount -t tmpfs -o mode=755,size=16m agent /root/.cloche/agent
mkdir /root/.cloche/agent/kernel
mount -t erofs -o ro "$(device modules)" /root/.cloche/agent/kernel
until port=$(grep -lsx agent /sys/class/virtio-ports/*/name); do usleep 1000; done
port=/root/dev/$(basename "$(dirname "$port")")
for folder in disk dev sys proc; do /busybox mount -o move /$folder /root/$folder; done
export LC_ALL=C CLOCHE_PLATFORM=linux
exec /busybox switch_root /root "$@" <> "$port" >&0
