#!/usr/bin/env bash
# Run the portable archive and the .deb of dist/ in a minimal Debian with no Python and no network,
# as an ordinary user, from a folder with spaces and accents.
#   sudo installer/checks/clean_root.sh [SUITE]      needs debootstrap, strace, xvfb and xauth
set -euo pipefail
checks=$(realpath "$(dirname "$0")")
dist=$checks/../../dist
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"
folder='/home/nurse/Clinique Sainte-Thérèse'

# The X server runs outside the root, so that its packages lend the root nothing.
# Both are in a network namespace of their own, which has no route anywhere. strace notes every address tried.
as_nurse() {
    # shellcheck disable=SC2016
    unshare --net --mount xvfb-run --auto-servernum --server-args='-screen 0 1600x1000x24 -ac' bash -c '
        mount -t proc proc "$0/proc" && mount -t tmpfs shm "$0/dev/shm"
        exec strace --follow-forks --seccomp-bpf --trace=connect,bind,sendto,sendmsg,sendmmsg \
            --output="$0/calls" chroot --userspec=1000:1000 "$0" env -i --chdir="$1" HOME=/home/nurse LANG=C.UTF-8 \
            PATH=/usr/bin DISPLAY="$DISPLAY" bash -euc "$2"' "$root" "$folder" "$1"
    # The one address allowed is this computer's own print service.
    if grep 'sa_family=AF_INET' "$root/calls" | grep -vE 'htons\(631\).*"(127\.0\.0\.1|::1)"'; then
        echo "FAILED: those calls reached for the network." >&2
        return 1
    fi
}
as_root() { chroot "$root" env DEBIAN_FRONTEND=noninteractive LC_ALL=C "$@"; }
no_python() { [ -z "$(find "$root/usr/bin" -name 'python*')" ]; }

debootstrap --variant=minbase "${1:-bookworm}" "$root" >/dev/null
as_root useradd --uid 1000 --create-home nurse
mkdir "$root$folder"
cp -r "$checks" "$dist"/*.deb "$root/srv"
tar -xf "$dist"/*-linux.tar.xz -C "$root$folder"
chown -R 1000:1000 "$root/home/nurse"

echo "The portable archive, with nothing else installed"
no_python
as_nurse 'mkdir portable && cd portable
    bash /srv/checks/programs.sh ../Needlepoint/{needlepoint,needlepoint-cli,_internal/needlepoint/resources}'
rm -r "$root$folder/Needlepoint"

echo "The .deb, with only what it depends on"
as_root sh -c 'apt-get update -qq && apt-get install -qq --no-install-recommends /srv/*.deb' >/dev/null
no_python
as_nurse 'mkdir installed && cd installed
    bash /srv/checks/programs.sh needlepoint needlepoint-cli /opt/needlepoint/_internal/needlepoint/resources'

echo "The menu entry and the file type"
as_root apt-get install -qq --no-install-recommends desktop-file-utils libglib2.0-bin shared-mime-info >/dev/null
as_nurse 'desktop-file-validate /usr/share/applications/needlepoint.desktop
    gio info installed/modèle.needlepoint | grep "content-type: application/x-needlepoint-model"
    gio mime application/x-needlepoint-model | grep "Default.*needlepoint.desktop"'

as_root apt-get purge -qq needlepoint >/dev/null
[ ! -e "$root/opt/needlepoint" ]
echo "Both packages passed."
