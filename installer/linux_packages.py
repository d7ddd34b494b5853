"""Builds the portable archive and the Debian package from the bundle."""

import re
import shutil
import subprocess
from pathlib import Path
from string import Template

from needlepoint import __version__, resources
from needlepoint.gui.system import FALLBACK_LIBRARY_DIRECTORY

TEMPLATE_DIRECTORY = Path(__file__).parent / "linux"
INSTALL_DIRECTORY = Path("opt/needlepoint")
GLIBC_MINOR_PATTERN = re.compile(r"\bGLIBC_2\.(\d+)")
WORLD_READABLE_MODE = "u=rwX,go=rX"  # Independent of the build user's umask.


def compute_directory_size(directory: Path) -> int:
    """Return the total size in bytes of the files under `directory`, without following symbolic links."""
    return sum(file.lstat().st_size for file in directory.rglob("*") if not file.is_dir())


def find_required_glibc_version(bundle_directory: Path) -> str:
    """Return the highest glibc version that any shared library in `bundle_directory` requires."""
    headers = subprocess.check_output(["objdump", "--private-headers", *bundle_directory.rglob("*.so*")], text=True)
    return f"2.{max(map(int, re.findall(GLIBC_MINOR_PATTERN, headers)))}"


def build_portable_archive(bundle_directory: Path, archive_path: Path) -> Path:
    """Write `bundle_directory` to the .tar.xz file `archive_path`, and return that path."""
    tar_command = [
        "tar",
        "--create",
        "--use-compress-program=xz --threads=0",
        "--owner=0",
        "--group=0",
        f"--mode={WORLD_READABLE_MODE}",
    ]
    subprocess.run(
        [*tar_command, f"--file={archive_path}", f"--directory={bundle_directory.parent}", bundle_directory.name],
        check=True,
    )
    return archive_path


def _compute_debian_dependencies(install_directory: Path, temporary_directory: Path) -> str:
    """Return the Depends field that dpkg-shlibdeps computes for the binaries in `install_directory`."""
    (temporary_directory / "debian").mkdir()
    (temporary_directory / "debian/control").touch()  # dpkg-shlibdeps requires this file.
    libraries = [file for file in install_directory.rglob("*.so*") if not file.is_symlink()]
    command = ["dpkg-shlibdeps", "-O", "--warnings=0", "--ignore-missing-info", f"-l{install_directory / '_internal'}"]
    output = subprocess.check_output(
        [*command, install_directory / "needlepoint", *libraries], cwd=temporary_directory, text=True
    )
    return output.strip().removeprefix("shlibs:Depends=")


def build_debian_package(bundle_directory: Path, temporary_directory: Path, output_directory: Path) -> Path:
    """Build a .deb in `output_directory`, and return its path.

    It installs the bundle in /opt, with a menu entry and the model MIME type. It omits the fallback libraries, which
    apt supplies.
    """
    package_root = temporary_directory / "tree"
    shutil.copytree(
        bundle_directory,
        package_root / INSTALL_DIRECTORY,
        symlinks=True,
        ignore=shutil.ignore_patterns(FALLBACK_LIBRARY_DIRECTORY),
    )
    shared_files = {
        "applications/needlepoint.desktop": TEMPLATE_DIRECTORY / "needlepoint.desktop",
        "mime/packages/needlepoint.xml": TEMPLATE_DIRECTORY / "needlepoint.xml",
        "icons/hicolor/scalable/apps/needlepoint.svg": resources.FOLDER / "icons/needlepoint.svg",
        "doc/needlepoint/copyright": bundle_directory / "_internal/LICENCES.txt",
    }
    for name, source in shared_files.items():
        (package_root / "usr/share" / name).parent.mkdir(parents=True)
        shutil.copyfile(source, package_root / "usr/share" / name)
    (package_root / "DEBIAN").mkdir()
    (package_root / "usr/bin").mkdir()
    for program in ("needlepoint", "needlepoint-cli"):
        (package_root / "usr/bin" / program).symlink_to("/" / INSTALL_DIRECTORY / program)
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    control = Template((TEMPLATE_DIRECTORY / "control").read_text(encoding="utf-8")).substitute(
        version=__version__,
        architecture=architecture,
        kibibytes=compute_directory_size(package_root) // 1024,
        depends=_compute_debian_dependencies(package_root / INSTALL_DIRECTORY, temporary_directory),
    )
    (package_root / "DEBIAN/control").write_text(control, encoding="utf-8")
    package_path = output_directory / f"needlepoint_{__version__}_{architecture}.deb"
    subprocess.run(["chmod", "-R", WORLD_READABLE_MODE, package_root], check=True)
    subprocess.run(["dpkg-deb", "--root-owner-group", "-Zxz", "--build", package_root, package_path], check=True)
    return package_path
