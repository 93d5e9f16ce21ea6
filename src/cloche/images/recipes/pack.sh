# The end of every build: writes the finished root to descriptor 3, as a tar stream.
find /usr/share/doc -type f ! -name copyright -delete
rm -rf /usr/share/info/* /usr/share/locale/* /usr/share/man/* /var/cache/apt/*.bin \
    /var/cache/debconf/*-old /var/lib/dpkg/*-old /var/log/apt/* /var/log/*.log /tmp/*

echo 'cloche:packing'
# gVisor's overlay gives files and folders different devices, so mounts are left out by name.
tar --create --directory / --numeric-owner --blocking-factor 128 --anchored \
    --exclude ./packages --exclude ./proc --exclude ./dev --exclude ./sys --exclude ./.cloche \
    --transform 's,^\.,image,S' . >&3
