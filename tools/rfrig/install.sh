#!/bin/sh
# Installs this folder as an rfrig node that starts at boot. Run it as root on Debian 12 or
# later, Raspberry Pi OS or Ubuntu 24.04; run it again to update. Takes on the node are kept.
set -eu
cd "$(dirname "$0")"
ROOT=${DESTDIR:-}
HOME_DIR=$ROOT/opt/rfrig
ACCOUNT=${SUDO_USER:-root}
. ./settings

refuse() {
    echo "$1" >&2
    exit 1
}
[ "$(getconf LONG_BIT)" = 64 ] ||
    refuse "Its system has 32 bits, for which PyPI has no pyzmq. Install the 64-bit one."
check_python() {
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        refuse "It has $(python3 -V), and a node needs 3.11. Install Debian 12, Ubuntu 24.04 or later."
}
if command -v python3 > /dev/null; then check_python; fi

export DEBIAN_FRONTEND=noninteractive
apt-get update -q
apt-get install -q -y --no-install-recommends $PACKAGES
check_python

# picamera2 comes from the system and needs the system's numpy, so pip must not bring another.
mkdir -p "$HOME_DIR"
python3 -m venv --system-site-packages "$HOME_DIR/venv"
"$HOME_DIR/venv/bin/python" -m pip install -q -r requirements.txt

rm -rf "$HOME_DIR/lib"
cp -R lib "$HOME_DIR/lib"
chmod -R a+rX "$HOME_DIR"
install -m 600 -o "$ACCOUNT" node.key "$HOME_DIR/node.key"
install -d -m 700 -o "$ACCOUNT" "$ROOT/var/lib/rfrig"
usermod -a -G video,dialout "$ACCOUNT"

# A DCA1000 sends each frame as one burst, which the default socket buffer cannot hold.
mkdir -p "$ROOT/etc/sysctl.d" "$ROOT/etc/systemd/system"
echo "net.core.rmem_max = 134217728" > "$ROOT/etc/sysctl.d/60-rfrig.conf"
sysctl -q -p "$ROOT/etc/sysctl.d/60-rfrig.conf"

cat > "$ROOT/etc/systemd/system/rfrig-node.service" <<UNIT
[Unit]
Description=rfrig capture node
After=network.target

[Service]
User=$ACCOUNT
Environment=PYTHONPATH=$HOME_DIR/lib OPENBLAS_NUM_THREADS=1
ExecStart=$HOME_DIR/venv/bin/python $HOME_DIR/lib/start.py node --key $HOME_DIR/node.key --folder $ROOT/var/lib/rfrig --port $PORT
Restart=always

[Install]
WantedBy=multi-user.target
UNIT
systemctl daemon-reload
systemctl enable rfrig-node
systemctl restart rfrig-node
