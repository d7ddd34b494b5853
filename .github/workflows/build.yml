name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      - run: python run.py lint

  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # A bundle needs the C library of its build machine or a newer one, and the runner's is too new.
          - { system: ubuntu-24.04, container: "debian:12" }
          - { system: windows-2022, container: "" }
          - { system: macos-15, container: "" }
    runs-on: ${{ matrix.system }}
    container: ${{ matrix.container }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        if: runner.os != 'Linux'
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt

      - name: Install Debian's Python, its tools and Qt's libraries
        if: runner.os == 'Linux'
        env:
          DEBIAN_FRONTEND: noninteractive
        run: |
          apt-get update
          xargs apt-get install -y --no-install-recommends python-is-python3 python3-dev python3-venv \
            <installer/linux/build-packages.txt
      - name: Install NSIS
        if: runner.os == 'Windows'
        run: choco install nsis -y --no-progress

      - run: python run.py build

      - name: Install and self-test on Linux
        if: runner.os == 'Linux'
        run: |
          apt-get install -y --no-install-recommends ./dist/*.deb
          mkdir build/check && cd build/check
          xvfb-run -s '-screen 0 1600x1000x24' bash "$GITHUB_WORKSPACE/installer/checks/programs.sh" \
            needlepoint needlepoint-cli /opt/needlepoint/_internal/needlepoint/resources
      - name: Install and self-test on Windows
        if: runner.os == 'Windows'
        run: |
          cp dist/*-setup.exe Needlepoint.exe
          MSYS_NO_PATHCONV=1 ./Needlepoint.exe /S
          checks=$PWD/installer/checks
          mkdir build/check && cd build/check
          bash "$checks/programs.sh" \
            "$(cygpath "$LOCALAPPDATA")"/Programs/Needlepoint/{needlepoint.exe,needlepoint-cli.exe,_internal/needlepoint/resources}
      - name: Install and self-test on macOS
        if: runner.os == 'macOS'
        run: |
          hdiutil attach dist/*.dmg
          ditto /Volumes/Needlepoint/Needlepoint.app /Applications/Needlepoint.app
          mkdir build/check && cd build/check
          bash "$GITHUB_WORKSPACE/installer/checks/programs.sh" \
            /Applications/Needlepoint.app/Contents/{MacOS/needlepoint,MacOS/needlepoint-cli,Resources/needlepoint/resources}

      - uses: actions/upload-artifact@v7
        with:
          name: needlepoint-${{ runner.os }}
          path: |
            dist/*.deb
            dist/*.tar.xz
            dist/*-setup.exe
            dist/*.dmg
          compression-level: 0
          if-no-files-found: error
      - name: Keep the self-test's reports
        if: always()
        uses: actions/upload-artifact@v7
        with:
          name: self-test-${{ runner.os }}
          path: build/check/self-test

      - run: python run.py test
