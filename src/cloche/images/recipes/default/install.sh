# The start of every build. It runs as root in a sandbox whose root holds the files of every
# package, and under /packages those that dpkg has yet to set up (see seed.py).
set -eu
exec 3>&1 1>&2
export DEBIAN_FRONTEND=noninteractive

cat > /etc/dpkg/dpkg.cfg.d/cloche <<END
force-unsafe-io
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-exclude=/usr/share/info/*
path-exclude=/usr/share/locale/*
path-exclude=/usr/share/man/*
END
printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
chmod 755 /usr/sbin/policy-rc.d
chmod 1777 /tmp /var/tmp
chmod 755 /var /var/lib /var/lib/dpkg /var/lib/dpkg/info
chmod -R go+r /var/lib/dpkg
cp /usr/share/base-passwd/passwd.master /etc/passwd
cp /usr/share/base-passwd/group.master /etc/group

# ca-certificates would run this slow script twice.
mkdir /tmp/stubs
ln -s /bin/true /tmp/stubs/update-ca-certificates
mkdir /tmp/packages
ln -s /packages/* /tmp/packages
cd /tmp/packages
dpkg --force-depends --install base-passwd_* base-files_* libc6_* mawk_* debconf_*
rm base-passwd_* base-files_* libc6_* mawk_* debconf_*
dpkg --force-depends --unpack ./*
PATH=/tmp/stubs:$PATH dpkg --configure --pending
update-ca-certificates
test -z "$(dpkg --audit)"
apt-get check
ldconfig
cd /

useradd --create-home --uid 1000 --shell /bin/bash --groups sudo,systemd-journal user
chmod 755 /home/user
echo '%sudo ALL=(ALL:ALL) NOPASSWD: ALL' > /etc/sudoers.d/cloche
chmod 440 /etc/sudoers.d/cloche
# gVisor has no setuid, so the agent decides what sudo is.
dpkg-divert --rename --divert /usr/bin/sudo.debian /usr/bin/sudo
ln -s /.cloche/agent/sudo /usr/bin/sudo

printf '[global]\nbreak-system-packages = true\ndisable-pip-version-check = true\n' > /etc/pip.conf
# E2B's commands each start a login shell, whose time would go mostly to these two programs.
sed -i 's|"$(id -u)"|"${EUID:-$(id -u)}"|; s|$(run-parts --list .*)|/etc/profile.d/*.sh|' /etc/profile
# Root's pip won't install a newer version of a package that has no list of files to remove.
for each in /usr/lib/python3/dist-packages/*.dist-info; do
    touch "$each/RECORD"
done
printf '127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n' > /etc/hosts
printf 'Types: deb\nURIs: %s\nSuites: %s\nComponents: main\nSigned-By: %s\n' \
    "$MIRROR" "$SUITE" /usr/share/keyrings/debian-archive-keyring.gpg \
    > /etc/apt/sources.list.d/debian.sources
: > /etc/hostname
: > /etc/machine-id

# For init="systemd". Nobody logs in on the console, and /tmp stays on the disk.
for unit in getty.target serial-getty@.service tmp.mount apt-daily.timer apt-daily-upgrade.timer \
    e2scrub_all.timer e2scrub_reap.service; do
    ln -sf /dev/null "/etc/systemd/system/$unit"
done
mkdir -p /var/lib/dbus
ln -sf /etc/machine-id /var/lib/dbus/machine-id
