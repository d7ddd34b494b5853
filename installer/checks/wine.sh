#!/usr/bin/env bash
# Build the Windows bundle and installer under Wine, then install, run, reinstall and uninstall.
#   installer/checks/wine.sh FOLDER      needs wine, wine64, nsis, binutils, xvfb, xauth and micromamba
set -euo pipefail
[ -n "${DISPLAY:-}" ] || exec xvfb-run --auto-servernum --server-args='-screen 0 1600x1000x24' bash "$0" "$@"
project=$(realpath "$(dirname "$0")/../..")
mkdir -p "$1" && cd "$1"
work=$PWD
export WINEPREFIX=$work/wine WINEDEBUG=-all LC_ALL=C.UTF-8
export WINEDLLOVERRIDES='ucrtbase,mscms=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe='
unset QT_QPA_PLATFORM
trap 'wineserver --kill || true' EXIT
# Windows Python needs pipes for its streams under Wine.
piped() { "$@" </dev/null 2>&1 | cat; }

# Make a system library that only passes on the calls that standard input lists.
forward() {
    sed '1i EXPORTS' >forward.def
    as /dev/null -o empty.o && objcopy -O pe-x86-64 empty.o
    ld -m i386pep --dll -e 0 -o "wine/drive_c/windows/system32/$1.dll" forward.def empty.o
}

set_up() {
    micromamba create -yq -p "$work/python" --platform win-64 -c conda-forge python=3.11
    micromamba create -yq -p "$work/icu" --platform win-64 -c conda-forge icu=78
    python3 -m pip install -q --no-compile --target python/Lib/site-packages --platform win_amd64 \
        --python-version 3.11 --only-binary :all: -c "$project/constraints.txt" "${project}[build]" pefile pywin32-ctypes
    rm -r python/Lib/site-packages/needlepoint
    piped wineboot --init
    piped wine winecfg -v win10
    find wine/drive_c/users -type l -delete -exec mkdir {} \;  # Wine links Desktop and its kin to the real ones
    # Wine 8 lacks parts of Windows 10: complex numbers for NumPy, ICU for Qt, and random numbers for Rust code.
    cp python/ucrtbase.dll icu/Library/bin/icu{uc,dt}78.dll wine/drive_c/windows/system32
    objdump -p python/Lib/site-packages/PySide6/Qt6Core.dll | grep -o 'ucnv_\w*' | sed 's/.*/& = icuuc78.&_78/' |
        forward icuuc
    echo 'ProcessPrng = advapi32.SystemFunction036' | forward bcryptprimitives
    # Its colour management aborts when Qt calls it. A function that returns 0 says "no profile" instead.
    objdump -p python/Lib/site-packages/PySide6/plugins/platforms/qwindows.dll |
        sed -n '/DLL Name: mscms/I,/^$/p' | grep -o '\w*Profile\w*' | sed 's/$/ = kernel32.IsDebuggerPresent/' |
        forward mscms
    cp "$project/constraints.txt" .
}
if ! cmp -s constraints.txt "$project/constraints.txt"; then
    rm -rf python icu wine
    set_up
fi

rm -rf source 'Clinique Sainte-Thérèse'
mkdir source 'Clinique Sainte-Thérèse'
cp -r "$project"/{LICENSE,build.spec,docs,engine,gui,installer,pyproject.toml,resources} source
(cd source && python3 -c 'from installer.package import stage_package; stage_package()')
(cd source && PYTHONPATH=build/package WINEPATH=$(winepath -w "$work/python/Library/bin") piped wine ../python/python.exe -m installer.build --bundle-only)
# A 64-bit installer, since this Wine runs no 32-bit program.
version=$(cd source && python3 -c 'import engine; print(engine.__version__)')
makensis -V2 -X'Target amd64-unicode' -DVERSION="$version" -DBUNDLE="$work/source/dist/Needlepoint" \
    -DICON="$work/source/build/build/needlepoint.ico" -DOUT="$work/Needlepoint-setup.exe" "$project/installer/windows/needlepoint.nsi"
echo "Needlepoint-setup.exe: $(($(stat -c %s Needlepoint-setup.exe) / 1000000)) MB"

user=$WINEPREFIX/drive_c/users/$(id -un)
program=$user/AppData/Local/Programs/Needlepoint
data=$user/AppData/Local/Needlepoint
shortcuts=("$user/Desktop/Needlepoint.lnk" "$user/AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Needlepoint.lnk")
association() { piped wine reg query 'HKCU\Software\Classes\Needlepoint.Model\shell\open\command'; }

piped wine Needlepoint-setup.exe /S
ls "${shortcuts[@]}"
association | grep 'needlepoint.exe" "%1"'
(cd 'Clinique Sainte-Thérèse' && LAUNCHER=wine piped bash "$project/installer/checks/programs.sh" \
    "$program/needlepoint.exe" "$program/needlepoint-cli.exe" "$program/_internal/needlepoint/resources")

mkdir -p "$data" && touch "$data/kept" "$program/_internal/stale"
piped wine Needlepoint-setup.exe /S
[ ! -e "$program/_internal/stale" ]
piped wine "$program/uninstall.exe" /S
wineserver --wait
for path in "$program" "${shortcuts[@]}"; do [ ! -e "$path" ]; done
if association >/dev/null; then exit 1; fi
[ -e "$data/kept" ]
echo "The Windows build passed under Wine."
