FROM default
RUN <<'END'
set -eu
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -qq --no-install-recommends \
    tigervnc-standalone-server x11-xserver-utils openbox tint2 xclip xdotool xdg-utils \
    chromium stterm pcmanfm mousepad ffmpeg python3-pil python3-xlib \
    fonts-dejavu-core fonts-liberation fonts-noto-core fonts-noto-color-emoji fonts-wqy-microhei \
    adwaita-icon-theme adwaita-icon-theme-legacy librsvg2-common
apt-get clean
find /var/lib/apt/lists -mindepth 1 -delete
END
RUN <<'END'
set -eu
mkdir -p /etc/chromium/policies/managed /usr/share/cloche-desktop
cat > /etc/chromium/policies/managed/cloche.json <<'POLICY'
{
  "AutofillAddressEnabled": false,
  "AutofillCreditCardEnabled": false,
  "BookmarkBarEnabled": false,
  "BrowserNetworkTimeQueriesEnabled": false,
  "BrowserSignin": 0,
  "BuiltInDnsClientEnabled": false,
  "CommandLineFlagSecurityWarningsEnabled": false,
  "ComponentUpdatesEnabled": false,
  "DefaultAutomaticDownloadsSetting": 1,
  "DNSInterceptionChecksEnabled": false,
  "DnsOverHttpsMode": "off",
  "DownloadDirectory": "/home/user/Downloads",
  "MetricsReportingEnabled": false,
  "NetworkPredictionOptions": 2,
  "NewTabPageLocation": "about:blank",
  "PasswordManagerEnabled": false,
  "PromotionsEnabled": false,
  "PromptForDownloadLocation": false,
  "QuicAllowed": false,
  "SafeBrowsingProtectionLevel": 0,
  "SearchSuggestEnabled": false,
  "SpellcheckEnabled": false,
  "TranslateEnabled": false
}
POLICY
echo '{"distribution": {"import_bookmarks": false}}' > /etc/chromium/master_preferences
rm -f /etc/chromium.d/apikeys /etc/chromium.d/extensions
cat > /etc/chromium.d/cloche <<'FLAGS'
# Chromium's own sandbox needs user namespaces, which not every engine's build gives.
unshare --user true 2>/dev/null || export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox"
FLAGS

# Under gVisor, xterm and the terminals made with VTE can't start a shell.
sed -i 's|^Icon=.*|Icon=utilities-terminal|' /usr/share/applications/st.desktop
# One workspace: a turn of the wheel over the background would hide every window.
sed -i 's|<number>4</number>|<number>1</number>|' /etc/xdg/openbox/rc.xml
cat > /usr/share/cloche-desktop/tint2rc <<'PANEL'
rounded = 0
background_color = #20242c 100
rounded = 3
background_color = #343a46 100
rounded = 3
background_color = #4a6491 100
panel_items = LT
panel_size = 100% 36
panel_padding = 4 3 8
panel_background_id = 1
panel_position = bottom center horizontal
disable_transparency = 1
mouse_effects = 0
taskbar_padding = 0 0 4
task_maximum_size = 220 30
task_padding = 6 4 6
task_centered = 0
task_font = DejaVu Sans 10
task_font_color = #ffffff 100
task_background_id = 2
task_active_background_id = 3
mouse_right = none
mouse_scroll_up = none
mouse_scroll_down = none
launcher_padding = 2 1 8
launcher_icon_size = 28
launcher_icon_theme = AdwaitaLegacy
launcher_tooltip = 1
startup_notifications = 0
launcher_item_app = chromium.desktop
launcher_item_app = st.desktop
launcher_item_app = pcmanfm.desktop
launcher_item_app = org.xfce.mousepad.desktop
PANEL
install -d -o user -g user /home/user/Downloads
END
# include close-range.txt
ENV DISPLAY=:0 NO_AT_BRIDGE=1 GSETTINGS_BACKEND=keyfile
