"""The application's name, version and file type, in the formats of Windows and macOS."""

from typing import Any

from packaging.version import Version

from needlepoint import __version__
from needlepoint.gui.system import MIN_MACOS_VERSION
from needlepoint.models.model_file import MODEL_SUFFIX

AUTHORS = "The Needlepoint authors"
BUNDLE_IDENTIFIER = "org.needlepoint.Needlepoint"
MODEL_TYPE_IDENTIFIER = "org.needlepoint.model"

MACOS_INFO_PLIST = {
    "CFBundleExecutable": "needlepoint",
    "CFBundleVersion": __version__,
    "LSApplicationCategoryType": "public.app-category.medical",
    "LSBackgroundOnly": False,  # PyInstaller would set this because of the console program.
    "LSMinimumSystemVersion": f"{MIN_MACOS_VERSION}.0",  # So that Finder reports the requirement.
    "NSHighResolutionCapable": True,
    "NSHumanReadableCopyright": AUTHORS,
    "CFBundleDocumentTypes": [
        {
            "CFBundleTypeName": "Needlepoint model",
            "CFBundleTypeRole": "Viewer",
            "LSHandlerRank": "Owner",
            "LSItemContentTypes": [MODEL_TYPE_IDENTIFIER],
        }
    ],
    "UTExportedTypeDeclarations": [
        {
            "UTTypeIdentifier": MODEL_TYPE_IDENTIFIER,
            "UTTypeDescription": "Needlepoint model",
            "UTTypeConformsTo": ["public.data"],
            "UTTypeTagSpecification": {"public.filename-extension": [MODEL_SUFFIX.lstrip(".")]},
        }
    ],
}


def build_windows_version_info(program_name: str) -> Any:
    """Return the version resource of `program_name`.exe, shown in the Details tab of its properties."""
    from PyInstaller.utils.win32 import versioninfo as info  # Importable only on Windows.

    version_numbers = (*Version(__version__).release, 0)
    strings = {
        "CompanyName": AUTHORS,
        "FileDescription": "Needlepoint",
        "FileVersion": __version__,
        "LegalCopyright": f"{AUTHORS}, MIT licence",
        "OriginalFilename": f"{program_name}.exe",
        "ProductName": "Needlepoint",
        "ProductVersion": __version__,
    }
    table = info.StringTable("040904B0", [info.StringStruct(*pair) for pair in strings.items()])  # English, Unicode
    language = info.VarFileInfo([info.VarStruct("Translation", [0x0409, 0x04B0])])
    return info.VSVersionInfo(
        info.FixedFileInfo(version_numbers, version_numbers), [info.StringFileInfo([table]), language]
    )
