"""Decode photo files into 8-bit RGB images, and find the photos of each case in a directory."""

import hashlib
import io
import re
import struct
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageFile, ImageOps, TiffImagePlugin

from needlepoint.errors import InputError
from needlepoint.messages.photos import PhotoFileMessage
from needlepoint.nuclei.protocol import PHOTO_SUFFIXES, SLIDE_SUFFIXES
from needlepoint.storage import translate_os_errors
from needlepoint.table_io.labels import normalize_id, replace_invalid_unicode

MAX_PHOTO_PIXELS = 100_000_000
MAX_SIDE_PIXELS = 65_000  # The stored copy is a JPEG, whose limit is only slightly higher.
_MAX_HASHED_MEGABYTES = 64
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF")
_DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    TypeError,
    KeyError,
    IndexError,
    OverflowError,
    struct.error,
)
_SLIDE_SCANNER_PATTERN = re.compile(r"Aperio|Hamamatsu|<scn |<iScan|DPUfsImport|PerkinElmer-QPI")
_IMAGEJ_UNIT_PATTERN = re.compile(r"^unit=(microns?|um|µm|\\u00B5m)$", re.MULTILINE | re.IGNORECASE)
_OME_PIXEL_SIZE_PATTERN = re.compile(r'PhysicalSizeX="(\d+\.?\d*(?:[eE]-?\d)?)"(?![^>]*PhysicalSizeXUnit="[^µuÂ&])')

Image.MAX_IMAGE_PIXELS = None  # MAX_PHOTO_PIXELS replaces Pillow's limit, with a clearer message.
warnings.filterwarnings("ignore", module="PIL")  # Pillow warns about damaged metadata, which is discarded.


@dataclass(frozen=True)
class DecodedPhoto:
    """An 8-bit RGB image with its EXIF orientation applied and its metadata removed."""

    name: str
    image: Image.Image
    metadata_scale: float | None = None  # ImageJ or OME calibration in µm per pixel, for the user to confirm.
    file_digest: str = ""  # From `compute_file_digest`.


def read_photo(path: Path) -> DecodedPhoto:
    """Decode the photo at `path`, detecting the format from its content. Raise InputError if it is unusable.

    The dimensions are validated before the pixels are decompressed.
    """
    if path.suffix.lower() in SLIDE_SUFFIXES:
        raise _build_whole_slide_error(path)
    try:
        with _open_regular_file(path) as stream, Image.open(stream, formats=_FORMATS) as source_image:
            _validate_image_header(source_image, path)
            metadata_scale = _read_metadata_scale(source_image)
            image = _convert_to_8_bit_rgb(source_image, path)
    except Image.UnidentifiedImageError:
        raise InputError(PhotoFileMessage.PHOTO_FORMAT_UNRECOGNISED, file_name=path.name) from None
    except _DECODING_ERRORS:
        raise InputError(PhotoFileMessage.PHOTO_FILE_DAMAGED, file_name=path.name) from None
    except MemoryError:
        raise InputError(PhotoFileMessage.PHOTO_OUT_OF_MEMORY, file_name=path.name) from None
    image.info.clear()
    return DecodedPhoto(replace_invalid_unicode(path.name), image, metadata_scale, compute_file_digest(path))


def _open_regular_file(path: Path) -> io.BufferedReader:
    with translate_os_errors("open", path):
        if path.exists() and not path.is_file():
            raise InputError(PhotoFileMessage.PHOTO_PATH_NOT_A_FILE, file_name=path.name)
        return path.open("rb")


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 hex digest of the file's first _MAX_HASHED_MEGABYTES, which identifies it under any name."""
    with _open_regular_file(path) as stream, translate_os_errors("read", path):
        digest = hashlib.sha256()
        for _ in range(_MAX_HASHED_MEGABYTES):
            digest.update(stream.read(2**20))
        return digest.hexdigest()


def _build_whole_slide_error(path: Path) -> InputError:
    return InputError(PhotoFileMessage.PHOTO_IS_WHOLE_SLIDE, file_name=path.name)


def _read_tiff_description(image: TiffImagePlugin.TiffImageFile) -> str:
    """Return the TIFF tags ImageDescription and Make (271), joined by a space."""
    return " ".join(str(image.tag_v2.get(tag, "")) for tag in (TiffImagePlugin.IMAGEDESCRIPTION, 271))


def _validate_image_header(image: ImageFile.ImageFile, path: Path) -> None:
    """Raise InputError if `image` is a whole-slide scan, an image stack, or too large."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        size = image.size
        is_tiled = TiffImagePlugin.TILEWIDTH in image.tag_v2
        is_pyramid = image.is_animated or TiffImagePlugin.SUBIFD in image.tag_v2
        if is_tiled and (
            is_pyramid
            or size[0] * size[1] > MAX_PHOTO_PIXELS
            or _SLIDE_SCANNER_PATTERN.search(_read_tiff_description(image))
        ):
            raise _build_whole_slide_error(path)
        if image.is_animated:
            image.seek(1)
            if image.size == size:  # A smaller second page is only a thumbnail.
                raise InputError(PhotoFileMessage.PHOTO_IS_IMAGE_STACK, file_name=path.name)
            image.seek(0)
    if image.width * image.height > MAX_PHOTO_PIXELS:
        raise InputError(
            PhotoFileMessage.PHOTO_TOO_MANY_PIXELS,
            file_name=path.name,
            megapixels=image.width * image.height / 1e6,
            max_megapixels=MAX_PHOTO_PIXELS // 10**6,
        )
    if max(image.size) > MAX_SIDE_PIXELS:
        raise InputError(PhotoFileMessage.PHOTO_SIDE_TOO_LONG, file_name=path.name, max_side_pixels=MAX_SIDE_PIXELS)


def _read_metadata_scale(image: Image.Image) -> float | None:
    """Return the OME or ImageJ calibration in µm per pixel, or None.

    An ordinary DPI value is ignored, because it is unrelated to the magnification.
    """
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return None
    if match := _OME_PIXEL_SIZE_PATTERN.search(_read_tiff_description(image)):
        return float(match[1])
    resolution = float(image.tag_v2.get(TiffImagePlugin.X_RESOLUTION, 0))
    return 1 / resolution if resolution > 0 and _IMAGEJ_UNIT_PATTERN.search(_read_tiff_description(image)) else None


def _convert_to_8_bit_rgb(source_image: ImageFile.ImageFile, path: Path) -> Image.Image:
    """Return `source_image` as 8-bit RGB, with its EXIF orientation applied and transparency composited on white."""
    if isinstance(source_image, TiffImagePlugin.TiffImageFile) and 16 in source_image.tag_v2.get(
        TiffImagePlugin.BITSPERSAMPLE, ()
    ):
        # Without an explicit raw mode, Pillow reads planar 16-bit colour as 8-bit.
        byte_order = "L" if source_image.tag_v2.prefix == b"II" else "B"
        source_image.tile = [
            _replace_raw_mode(tile, lambda mode: re.sub("^([RGBA])$", rf"\1;16{byte_order}", mode))
            for tile in source_image.tile
        ]
    is_16_bit_colour = source_image.mode in ("RGB", "RGBA") and any(
        ";16" in str(tile.args) for tile in source_image.tile
    )
    tiles_16_bit = list(source_image.tile) if is_16_bit_colour else []
    ImageOps.exif_transpose(source_image, in_place=True)
    if source_image.mode.startswith(("I", "F")):
        return _rescale_to_8_bits(np.asarray(source_image)).convert("RGB")
    if tiles_16_bit and (high_bytes := np.asarray(source_image.convert("RGB"))).max() < 128:
        return _rescale_to_8_bits(high_bytes.astype(np.uint16) << 8 | _read_low_bytes(path, tiles_16_bit))
    if source_image.has_transparency_data:
        return Image.alpha_composite(
            Image.new("RGBA", source_image.size, "white"), source_image.convert("RGBA")
        ).convert("RGB")
    return source_image.convert("RGB")


def _replace_raw_mode(tile: Any, transform_mode: Callable[[str], str]) -> Any:
    """Return a copy of Pillow's `tile` descriptor with `transform_mode` applied to its raw mode."""
    args = tile.args
    return tile._replace(args=(transform_mode(args[0]), *args[1:]) if isinstance(args, tuple) else transform_mode(args))


def _read_low_bytes(path: Path, tiles: Sequence[Any]) -> np.ndarray:
    """Return the low byte of each 16-bit colour sample, with shape (height, width, 3).

    Pillow keeps only the high byte, which holds just 4 bits from a 12-bit camera. Decoding with the opposite byte order
    yields the low byte.
    """
    opposite_byte_order = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
    with Image.open(path, formats=_FORMATS) as image:
        image.tile = [_replace_raw_mode(tile, lambda mode: mode[:-1] + opposite_byte_order[mode[-1]]) for tile in tiles]
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image.convert("RGB"))


def _rescale_to_8_bits(levels: np.ndarray) -> Image.Image:
    """Rescale `levels`, with shape (height, width) or (height, width, 3), to an 8-bit image.

    The bit depth is inferred from the maximum, because cameras use 10, 12, 14 or 16 bits and files seldom record which.
    """
    levels = np.nan_to_num(levels, nan=0, posinf=0).clip(min=0)
    max_level = float(levels.max())
    full_scale = 1 if levels.dtype.kind == "f" and max_level <= 1 else 2 ** max(8, int(max_level).bit_length()) - 1
    return Image.fromarray((levels * np.float32(255 / full_scale) + 0.5).astype(np.uint8))


def encode_jpeg(image: Image.Image, quality: int = 93) -> bytes:
    """Encode `image` as a JPEG without metadata or chroma subsampling."""
    content = io.BytesIO()
    image.save(content, "JPEG", quality=quality, subsampling=0)
    return content.getvalue()


def decode_jpeg(jpeg: bytes) -> Image.Image:
    """Decode a stored JPEG to RGB. Raise InputError if it is damaged or has more than MAX_PHOTO_PIXELS pixels."""
    try:
        with Image.open(io.BytesIO(jpeg), formats=("JPEG",)) as source_image:
            if source_image.width * source_image.height <= MAX_PHOTO_PIXELS:
                return source_image.convert("RGB")
    except _DECODING_ERRORS:
        pass
    raise InputError(PhotoFileMessage.STORED_PHOTO_DAMAGED)


def _is_photo_candidate(path: Path) -> bool:
    """Return True if `path` has an image suffix and is not a label image saved beside its photo.

    Unsupported image formats are included, so that they are reported to the user.
    """
    name = path.name.lower()
    return name.endswith((*PHOTO_SUFFIXES, *SLIDE_SUFFIXES, ".heic", ".webp")) and not name.endswith(".labels.png")


def _list_directory(directory: Path) -> list[Path]:
    """Return the entries of `directory` in natural sort order, without hidden and temporary files."""
    with translate_os_errors("read", directory):
        entries = [path for path in directory.iterdir() if not path.name.startswith((".", "~$", "__MACOSX"))]
    return sorted(entries, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(12), path.name.casefold()))


def list_photos(directory: Path) -> list[Path]:
    """Return the photo files directly inside `directory`, in natural sort order."""
    return [path for path in _list_directory(directory) if _is_photo_candidate(path) and not path.is_dir()]


def list_case_photos(paths: Sequence[Path]) -> list[Path]:
    """Return `paths` with each directory replaced by its photos. Raise InputError if that leaves none."""
    photo_paths = [photo for path in paths for photo in (list_photos(path) if path.is_dir() else [path])]
    if paths and not photo_paths:
        raise InputError(PhotoFileMessage.NO_PHOTOS_FOUND)
    return photo_paths


def read_first_valid_photo(paths: Sequence[Path]) -> DecodedPhoto:
    """Return the first of `paths` that can be decoded. If none can, raise the InputError of the last one."""
    for path in paths[:-1]:
        with suppress(InputError):
            return read_photo(path)
    return read_photo(paths[-1])


def group_photos_by_case(paths: Sequence[Path]) -> dict[str, tuple[Path, ...]]:
    """Map each case id to its photo files.

    In a directory, each photo is a case named after the file, and each subdirectory of photos is a case named after the
    subdirectory. Raise InputError for deeper nesting, duplicate ids or no photos.
    """
    cases_by_path: dict[Path, tuple[str, Path, list[Path]]] = {}
    for path in paths:
        for photo in list_photos(path) if path.is_dir() else [path]:
            cases_by_path[photo.resolve()] = (replace_invalid_unicode(photo.stem), photo, [photo])
        for directory in filter(Path.is_dir, _list_directory(path) if path.is_dir() else ()):
            if any(list_photos(entry) for entry in _list_directory(directory) if entry.is_dir()):
                raise InputError(PhotoFileMessage.PHOTO_DIRECTORIES_NESTED, directory_name=directory.name)
            if photos := list_photos(directory):
                cases_by_path[directory.resolve()] = (replace_invalid_unicode(directory.name), directory, photos)
    if not cases_by_path:
        raise InputError(PhotoFileMessage.NO_PHOTOS_FOUND)
    path_by_key: dict[str, Path] = {}
    for case_id, case_path, _ in cases_by_path.values():
        existing_path = path_by_key.setdefault(normalize_id(case_id), case_path)
        if existing_path != case_path:
            raise InputError(
                PhotoFileMessage.PHOTO_CASE_ID_COLLISION,
                first_path=f"{existing_path.parent.name}/{existing_path.name}",
                second_path=f"{case_path.parent.name}/{case_path.name}",
                case_id=case_id,
            )
    return {case_id.strip(): tuple(photos) for case_id, _, photos in cases_by_path.values()}
