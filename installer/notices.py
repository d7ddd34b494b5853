"""Composes one text file with the licence of everything in the bundle."""

import json
import re
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from importlib.metadata import Distribution, distributions
from pathlib import Path

from installer.contents import TocEntry, is_system_library

NOTICES_FILE_NAME = "LICENCES.txt"
LICENCE_FILE_PATTERN = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
# These wheels contain no licence text; installer/licences supplies it.
QT_WHEELS = ("pyside6", "shiboken6")
LicenceNotice = tuple[str, str]  # (title, text)


def _read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace")


def _list_rust_crates(wheel: Distribution) -> list[str]:
    """Return a credit line for each Rust crate in the SBOM of `wheel`, because its licence file lists none."""
    sbom_files = (file for file in wheel.files or () if file.match("sboms/*.json"))
    lines = []
    for component in (
        component for sbom_file in sbom_files for component in json.loads(sbom_file.read_binary()).get("components", ())
    ):
        if component.get("purl", "").startswith("pkg:cargo/") and component.get("scope") != "excluded":
            licence_names = [
                licence.get("expression") or licence["license"]["name"] for licence in component.get("licenses", ())
            ]
            repository_urls = [link["url"] for link in component.get("externalReferences", ()) if link["type"] == "vcs"]
            credit_fields = [
                f"{component['name']} {component['version']}",
                *licence_names,
                component.get("author"),
                *repository_urls,
            ]
            lines.append("; ".join(filter(None, credit_fields)))
    return lines


def _build_wheel_notice(wheel: Distribution) -> LicenceNotice:
    """Return the licence notice of `wheel`. Raise SystemExit if it has no licence file."""
    files = [
        file for file in wheel.files or () if file.parts[0].endswith("-info") and LICENCE_FILE_PATTERN.search(str(file))
    ]
    if not files:
        raise SystemExit(f"{wheel.name} would be in the bundle, but it has no licence text.")
    texts = [_read_text(Path(file.locate())) for file in files]
    if crates := _list_rust_crates(wheel):
        texts += ["It is built from these Rust crates (name; licence; authors; source):", "\n".join(crates)]
    return f"{wheel.name} {wheel.version}", "\n\n".join(texts)


def _iter_wheel_notices(sources: set[Path]) -> Iterator[LicenceNotice]:
    """Yield a notice for each wheel that has a file in `sources`, and for PyInstaller, whose bootloader is bundled."""
    for wheel in sorted(distributions(), key=lambda distribution: distribution.name.lower()):
        is_bundled = wheel.name == "pyinstaller" or any(file.locate() in sources for file in wheel.files or ())
        if is_bundled and not wheel.name.lower().startswith((*QT_WHEELS, "needlepoint")):
            yield _build_wheel_notice(wheel)


def _build_python_notice() -> LicenceNotice:
    directories = (Path(sys.base_prefix), Path(sysconfig.get_path("stdlib")))
    file = next(file for directory in directories for file in directory.glob("LICENSE*.txt"))
    return f"Python {sys.version.split()[0]}", _read_text(file)


def _iter_debian_notices(sources: set[Path]) -> Iterator[LicenceNotice]:
    """Yield the copyright file of each Debian package that has a library in `sources`, and the licences they cite."""
    # Match the last two path components, because dpkg lists some files under /lib and others under /usr/lib.
    patterns = [f"*/{source.parent.name}/{source.name}" for source in sources if is_system_library(str(source))]
    search_output = subprocess.check_output(["dpkg-query", "--search", *patterns], text=True)
    texts = {
        f"{package} (from the distribution, which offers its source)": _read_text(
            Path("/usr/share/doc", package, "copyright")
        )
        for package in sorted({line.split(":")[0] for line in search_output.splitlines()})
    }
    yield from texts.items()
    referenced_paths = re.findall(r"/usr/share/common-licenses/[\w.-]*\w", "".join(texts.values()))
    yield from ((path.name, _read_text(path)) for path in sorted(set(map(Path, referenced_paths))) if path.exists())


def compose_notices(root: Path, entries: list[TocEntry]) -> str:
    """Return the licence notices for `entries`. Raise SystemExit if a bundled wheel has no licence text."""
    sources = {Path(source) for _, source, _ in entries if source}
    licence_paths = [*sorted((root / "resources/licences").iterdir()), *sorted((root / "installer/licences").iterdir())]
    notices = [
        ("Needlepoint", _read_text(root / "LICENSE")),
        *((file.stem, _read_text(file)) for file in licence_paths),
    ]
    notices += [
        _build_python_notice(),
        *_iter_wheel_notices(sources),
        *(_iter_debian_notices(sources) if sys.platform == "linux" else ()),
    ]
    return "".join(f"{'=' * 79}\n{title}\n{'=' * 79}\n\n{text.strip()}\n\n" for title, text in notices)
