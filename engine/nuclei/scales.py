"""The calibration of each microscope and objective, saved in the data directory."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from needlepoint.errors import InputError
from needlepoint.messages.formatting import format_number
from needlepoint.messages.photos import PhotoScaleMessage
from needlepoint.storage import create_directory, get_data_directory, translate_os_errors, write_atomically
from needlepoint.table_io.labels import normalize_id

MIN_MICRONS_PER_PIXEL = 0.02
MAX_MICRONS_PER_PIXEL = 1.0
MIN_CALIBRATION_LINE_PIXELS = 100  # An error of one pixel is then at most 1%.


class MicroscopeScale(Struct, frozen=True):
    """The calibration of one combination of microscope, objective and camera setting."""

    name: str = msgspec.field(name="name")
    microns_per_pixel: float = msgspec.field(name="microns")
    # (shorter side, longer side) in pixels of the calibration photo.
    photo_size: tuple[int, int] | None = msgspec.field(name="size", default=None)

    @property
    def title(self) -> str:
        """The name and the value in µm per pixel, for display."""
        return f"{self.name} ({format_number(self.microns_per_pixel, 4)} µm a pixel)"

    def get_size_warning(self, photo_size: tuple[int, int]) -> str:
        """Return a warning if `photo_size` differs by over 1% from the calibrated size, or an empty string.

        A different size suggests that the photo was resized.
        """
        if self.photo_size is None:
            return ""
        side_pairs = zip(sorted(photo_size), self.photo_size, strict=True)
        if all(abs(actual - expected) <= expected / 100 for actual, expected in side_pairs):
            return ""
        return PhotoScaleMessage.SCALE_PHOTO_SIZE_MISMATCH.render(
            long_side=max(photo_size),
            short_side=min(photo_size),
            expected_long_side=self.photo_size[1],
            expected_short_side=self.photo_size[0],
        )


def validate_scale(microns_per_pixel: float) -> float:
    """Return `microns_per_pixel`, or raise InputError if nuclei cannot be measured at that scale."""
    if not MIN_MICRONS_PER_PIXEL <= microns_per_pixel <= MAX_MICRONS_PER_PIXEL:
        raise InputError(
            PhotoScaleMessage.SCALE_OUT_OF_RANGE, min_scale=MIN_MICRONS_PER_PIXEL, max_scale=MAX_MICRONS_PER_PIXEL
        )
    return microns_per_pixel


def compute_scale_from_line(length_pixels: float, length_microns: float) -> float:
    """Return the validated scale in µm per pixel, from a line drawn along a stage micrometer."""
    if length_pixels < MIN_CALIBRATION_LINE_PIXELS:
        raise InputError(PhotoScaleMessage.SCALE_LINE_TOO_SHORT)
    return validate_scale(length_microns / length_pixels)


def _get_scales_path(data_directory: Path | None) -> Path:
    return (data_directory or get_data_directory()) / "scales.json"


def load_scales(data_directory: Path | None = None) -> list[MicroscopeScale]:
    """Return the saved scales, oldest first. A missing or damaged file gives an empty list."""
    with translate_os_errors("read", path := _get_scales_path(data_directory)):
        try:
            return msgspec.json.decode(path.read_bytes(), type=list[MicroscopeScale])
        except (FileNotFoundError, msgspec.MsgspecError, UnicodeError):
            return []  # The user is then asked for the scale again.


def merge_scales(data_directory: Path, imported_scales: Sequence[MicroscopeScale]) -> None:
    """Save `imported_scales` in `data_directory`, except those whose names already exist there."""
    existing_scales = load_scales(data_directory)
    existing_keys = {normalize_id(scale.name) for scale in existing_scales}
    if new_scales := [scale for scale in imported_scales if normalize_id(scale.name) not in existing_keys]:
        write_atomically(
            _get_scales_path(create_directory(data_directory)), msgspec.json.encode([*existing_scales, *new_scales])
        )


def find_scale_by_name(name: str) -> MicroscopeScale | None:
    """Return the saved scale called `name`, ignoring letter case, or None."""
    return next((scale for scale in load_scales() if normalize_id(scale.name) == normalize_id(name)), None)


def ensure_photo_size(scale: MicroscopeScale, photo_size: tuple[int, int]) -> MicroscopeScale:
    """Return `scale`, after recording `photo_size` in it if it was saved without a size.

    A scale that was typed without a photo thus applies to the size of the first photo that it measures.
    """
    if scale.photo_size is None and scale in load_scales():
        scale = structs.replace(scale, photo_size=(min(photo_size), max(photo_size)))
        save_scale(scale)
    return scale


def save_scale(scale: MicroscopeScale) -> None:
    """Save `scale`, replacing any scale of the same name. Photos already measured retain their original scale."""
    validate_scale(scale.microns_per_pixel)
    other_scales = [
        saved_scale for saved_scale in load_scales() if normalize_id(saved_scale.name) != normalize_id(scale.name)
    ]
    create_directory(get_data_directory())
    write_atomically(_get_scales_path(None), msgspec.json.encode([*other_scales, scale]))
