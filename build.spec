# One directory with the window and the console program, for Windows, macOS and Linux. Run by `python run.py build`.
import sys
from pathlib import Path

ROOT, WORK = Path(SPECPATH), Path(workpath)
sys.path.insert(0, str(ROOT))

from installer.package import stage_package

PACKAGE = stage_package(WORK / "package")
sys.path.insert(0, str(PACKAGE))

from needlepoint import __version__
from installer import contents, icons, linux_libraries, metadata, notices

PROGRAMS = {"needlepoint-cli": "start_console", "needlepoint": "start_window"}

analysis = Analysis(
    [str(ROOT / "installer" / f"{script}.py") for script in PROGRAMS.values()],
    pathex=[str(PACKAGE), str(ROOT)],
    datas=contents.list_data_files(PACKAGE),
    hiddenimports=contents.list_package_modules(PACKAGE) + contents.HIDDEN_IMPORTS,
    hookspath=[str(ROOT / "installer" / "hooks")],
    excludes=contents.EXCLUDED_MODULES,
)
files = [entry for entry in analysis.binaries + analysis.datas if contents.should_bundle(entry[0])]
if sys.platform == "linux":
    files = linux_libraries.arrange_libraries(files, WORK)
contents.check_qt_modules([name for name, _, _ in files])
licences = WORK / notices.NOTICES_FILE_NAME
licences.write_text(notices.compose_notices(ROOT, files + analysis.pure), encoding="utf-8")
files.append((licences.name, str(licences), "DATA"))

archive = PYZ(analysis.pure)
icon = {"win32": "needlepoint.ico", "darwin": "needlepoint.icns"}.get(sys.platform)
icon = icon and str(icons.write_icon(WORK / icon))
programs = [
    EXE(
        archive,
        [entry for entry in analysis.scripts if entry[0] == script or entry[0] not in PROGRAMS.values()],
        exclude_binaries=True,
        name=name,
        console=name.endswith("-cli"),
        icon=icon,
        version=metadata.build_windows_version_info(name) if sys.platform == "win32" else None,
        upx=False,  # virus scanners distrust it, and it slows every start
    )
    for name, script in PROGRAMS.items()
]
bundle_directory = COLLECT(*programs, files, name="Needlepoint", upx=False)
if sys.platform == "darwin":
    BUNDLE(
        bundle_directory,
        name="Needlepoint.app",
        icon=icon,
        version=__version__,
        bundle_identifier=metadata.BUNDLE_IDENTIFIER,
        info_plist=metadata.MACOS_INFO_PLIST,
    )
