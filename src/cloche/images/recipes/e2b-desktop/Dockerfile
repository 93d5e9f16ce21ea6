FROM default
RUN <<'END'
set -eu
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq --no-install-recommends \
    xvfb x11-utils x11-xserver-utils xauth xdotool xclip xdg-utils scrot x11vnc novnc net-tools \
    xfce4-session xfwm4 xfdesktop4 xfce4-panel xfce4-settings thunar mousepad stterm dbus-x11 \
    chromium libgtk-3-bin fonts-dejavu-core fonts-liberation adwaita-icon-theme librsvg2-common
apt-get clean
find /var/lib/apt/lists -mindepth 1 -delete
END
RUN <<'END'
set -eu
ln -s /usr/share/novnc /opt/noVNC
sed 's|^Name=.*|Name=Chrome|; /^\[Desktop Entry\]/a NoDisplay=true' \
    /usr/share/applications/chromium.desktop > /usr/share/applications/google-chrome.desktop
ln -s /usr/bin/chromium /usr/local/bin/google-chrome
rm -f /etc/chromium.d/apikeys /etc/chromium.d/extensions
cat > /etc/chromium.d/cloche <<'FLAGS'
export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-first-run --password-store=basic"
# Chromium's own sandbox needs user namespaces, which not every engine's build gives.
unshare --user true 2>/dev/null || export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox"
FLAGS
END
# include close-range.txt
ENV NO_AT_BRIDGE=1
