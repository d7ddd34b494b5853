"""Segment and measure the nuclei of a photo at a known scale, and serialise the result."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec
import numpy as np
from PIL import Image

from needlepoint.array_types import BoolArray, FloatArray, IntArray
from needlepoint.concurrency.job_context import DEFAULT_JOB_CONTEXT, JobContext
from needlepoint.errors import InputError
from needlepoint.messages.photos import PhotoFileMessage, PhotoScaleMessage
from needlepoint.nuclei.case_measurements import PackedPhoto
from needlepoint.nuclei.illumination import WORKING_SCALE, compute_transmittance, normalise_colours
from needlepoint.nuclei.morphometry import measure_outlines
from needlepoint.nuclei.outline_geometry import POINTS_PER_OUTLINE, Points
from needlepoint.nuclei.photo_files import DecodedPhoto, decode_jpeg, encode_jpeg
from needlepoint.nuclei.photo_quality import find_quality_defect
from needlepoint.nuclei.protocol import AREA_COLUMN, MEASUREMENTS
from needlepoint.nuclei.scales import MicroscopeScale, validate_scale
from needlepoint.nuclei.segmentation import segment_nuclei

# The shortest side of a photo, and the side of a square with the largest area.
_FIELD_SIDE_RANGE_MICRONS = (15.0, 2600.0)
_PLAUSIBLE_AREA_RANGE = (8.0, 400.0)  # In µm², for the median nucleus of a photo.
_BORDER_MARGIN_MICRONS = 0.4  # An outline this close to the border is treated as truncated.
_MAX_STORED_PIXELS = 16_000_000  # A larger photo is stored at a half or a third of its width.


@dataclass(frozen=True, eq=False)
class WorkingImages:
    """The two versions of a photo, at the working scale, that editing needs."""

    pixels: IntArray  # Shape (height, width, 3), colour-normalised: the network's input.
    transmittance: FloatArray  # Shape (height, width): the input of the staining measurements.


@dataclass(frozen=True, eq=False)
class SegmentedPhoto:
    """The outlines and measurements of the nuclei in one photo. It is immutable: an edit returns a new object."""

    name: str
    size: tuple[int, int]  # (width, height) of the original photo, in pixels.
    scale: MicroscopeScale
    outlines: Points  # Complex, shape (nucleus_count, POINTS_PER_OUTLINE), in µm.
    measurements: FloatArray  # Shape (nucleus_count, len(MEASUREMENTS)).
    included: BoolArray  # Shape (nucleus_count,).
    file_digest: str = ""  # Digest of the original file, used to recognise that file later.
    jpeg: bytes = b""  # The copy that is stored with the case; empty if it is not loaded.
    fingerprint: str = ""  # Digest of the pixels, equal for the same image in two file formats.
    checked: bool = False  # True if a person has reviewed the outlines.

    @property
    def extent(self) -> complex:
        """The size of the photo as width + i * height, in µm."""
        return self.scale.microns_per_pixel * complex(*self.size)

    @cached_property
    def border_mask(self) -> BoolArray:
        """A mask (nucleus_count,) of the nuclei truncated by the border, which are displayed but not counted."""
        x = self.outlines.real
        y = self.outlines.imag
        extent = self.extent
        return (
            np.minimum(np.minimum(x, extent.real - x), np.minimum(y, extent.imag - y)).min(axis=1)
            < _BORDER_MARGIN_MICRONS
        )

    @property
    def counted_mask(self) -> BoolArray:
        """A mask (nucleus_count,) of the nuclei that are included and not truncated by the border."""
        return self.included & ~self.border_mask


def _resample_to_working_scale(image: Image.Image, extent: complex, file_name: str) -> IntArray:
    """Return `image`, which spans `extent` µm, as an RGB array (height, width, 3) at the working scale.

    Raise InputError if `extent` is implausible for a high-power objective.
    """
    if (
        min(extent.real, extent.imag) < _FIELD_SIDE_RANGE_MICRONS[0]
        or extent.real * extent.imag > _FIELD_SIDE_RANGE_MICRONS[1] ** 2
    ):
        raise InputError(
            PhotoScaleMessage.SCALE_FIELD_OF_VIEW_IMPLAUSIBLE,
            file_name=file_name,
            width_microns=extent.real,
            height_microns=extent.imag,
        )
    size = int(extent.real / WORKING_SCALE), int(extent.imag / WORKING_SCALE)
    # `box` crops the last fractional pixel, so that the scale stays exact.
    retained_fractions = (min(1, size[0] * WORKING_SCALE / extent.real), min(1, size[1] * WORKING_SCALE / extent.imag))
    box = (0, 0, image.width * retained_fractions[0], image.height * retained_fractions[1])
    return np.asarray(image.resize(size, Image.Resampling.BICUBIC, box))


def segment_photo(
    photo: DecodedPhoto,
    scale: MicroscopeScale,
    job_context: JobContext = DEFAULT_JOB_CONTEXT,
    *,
    manual_selection: bool = False,
    store_jpeg: bool = True,
) -> SegmentedPhoto:
    """Segment and measure every nucleus in `photo`. Raise InputError if its scale or quality is unusable.

    With `manual_selection`, all nuclei start excluded until they are clicked. With `store_jpeg` False, the `jpeg` of
    the result is empty.
    """
    pixels = _resample_to_working_scale(
        photo.image, validate_scale(scale.microns_per_pixel) * complex(*photo.image.size), photo.name
    )
    transmittance_image = compute_transmittance(pixels)
    if defect := find_quality_defect(pixels, transmittance_image):
        raise InputError(defect, file_name=photo.name)
    outlines = segment_nuclei(normalise_colours(pixels), job_context).astype(np.complex64)
    measurements = measure_outlines(outlines, transmittance_image)
    included = np.full(len(outlines), not manual_selection)
    jpeg = encode_stored_copy(photo) if store_jpeg else b""
    fingerprint = hashlib.sha256(photo.image.reduce(4).tobytes()).hexdigest()
    return SegmentedPhoto(
        photo.name, photo.image.size, scale, outlines, measurements, included, photo.file_digest, jpeg, fingerprint
    )


def encode_stored_copy(photo: DecodedPhoto) -> bytes:
    """Return `photo` as a JPEG without metadata, downsampled to at most _MAX_STORED_PIXELS pixels."""
    factor = int(np.ceil(np.sqrt(photo.image.width * photo.image.height / _MAX_STORED_PIXELS)))
    return encode_jpeg(photo.image.reduce(factor) if factor > 1 else photo.image)


def build_working_images(photo: SegmentedPhoto) -> WorkingImages:
    """Decode the stored JPEG of `photo`, and return the working-scale images that editing needs."""
    pixels = _resample_to_working_scale(decode_jpeg(photo.jpeg), photo.extent, photo.name)
    return WorkingImages(normalise_colours(pixels), compute_transmittance(pixels))


def resegment_photo(
    photo: SegmentedPhoto, scale: MicroscopeScale, manual_selection: bool, job_context: JobContext = DEFAULT_JOB_CONTEXT
) -> SegmentedPhoto:
    """Segment the stored JPEG of `photo` again at `scale`, discarding all edits."""
    image = decode_jpeg(photo.jpeg)
    stored_copy_scale = msgspec.structs.replace(
        scale, microns_per_pixel=scale.microns_per_pixel * photo.size[0] / image.width
    )
    resegmented = segment_photo(
        DecodedPhoto(photo.name, image),
        stored_copy_scale,
        job_context,
        manual_selection=manual_selection,
        store_jpeg=False,
    )
    return replace(
        resegmented,
        size=photo.size,
        scale=scale,
        file_digest=photo.file_digest,
        jpeg=photo.jpeg,
        fingerprint=photo.fingerprint,
    )


def pool_measurements(photos: Iterable[SegmentedPhoto]) -> FloatArray:
    """Return the measurements of the counted nuclei in all `photos`, with shape (nucleus_count, len(MEASUREMENTS))."""
    return np.concatenate(
        [np.empty((0, len(MEASUREMENTS))), *(photo.measurements[photo.counted_mask] for photo in photos)]
    )


def pack_photo(photo: SegmentedPhoto) -> PackedPhoto:
    """Return `photo` in the form that is stored with a case."""
    return PackedPhoto(
        photo.name, photo.jpeg, pack_outlines(photo), photo.fingerprint, photo.scale.microns_per_pixel, photo.checked
    )


def find_shared_photos(photos: Iterable[tuple[str, SegmentedPhoto]]) -> dict[str, list[str]]:
    """Map the fingerprint of each image that occurs in several cases to their ids. `photos` holds (case id, photo)."""
    cases_by_fingerprint: dict[str, dict[str, None]] = defaultdict(dict)
    for case, photo in photos:
        cases_by_fingerprint[photo.fingerprint][case] = None
    return {fingerprint: list(cases) for fingerprint, cases in cases_by_fingerprint.items() if len(cases) > 1}


def get_scale_warning(photos: Sequence[SegmentedPhoto]) -> str:
    """Return a warning about the first of `photos` whose scale seems wrong, or an empty string."""
    for photo_number, photo in enumerate(photos, 1):
        warning = photo.scale.get_size_warning(photo.size)
        areas = photo.measurements[:, AREA_COLUMN]
        if len(areas):
            median_area = float(np.median(areas))
            if not _PLAUSIBLE_AREA_RANGE[0] <= median_area <= _PLAUSIBLE_AREA_RANGE[1]:
                warning = PhotoScaleMessage.SCALE_NUCLEUS_AREA_IMPLAUSIBLE.render(median_area=median_area)
        if warning and len(photos) > 1:
            return PhotoScaleMessage.SCALE_WARNING_FOR_PHOTO.render(photo_number=photo_number, reason=warning)
        if warning:
            return warning
    return ""


class _StoredOutlines(msgspec.Struct):
    """The MessagePack format of a `SegmentedPhoto` without its JPEG. Arrays are stored as little-endian bytes."""

    name: str = msgspec.field(name="name")
    size: tuple[int, int] = msgspec.field(name="size")
    scale: MicroscopeScale = msgspec.field(name="scale")
    source: str = msgspec.field(name="source")
    outlines: bytes = msgspec.field(name="outlines")
    values: bytes = msgspec.field(name="values")
    included: bytes = msgspec.field(name="included")
    fingerprint: str = msgspec.field(name="fingerprint")
    checked: bool = msgspec.field(name="checked")


def _compute_checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


def pack_outlines(photo: SegmentedPhoto) -> bytes:
    """Serialise all of `photo` except the JPEG.

    A CRC-32 is appended, because a corrupted byte would otherwise decode as a different, valid measurement.
    """
    arrays = (photo.outlines.astype("<c8"), photo.measurements.astype("<f8"), photo.included.astype("u1"))
    outlines, values, included = (array.tobytes() for array in arrays)
    metadata = (photo.name, photo.size, photo.scale, photo.file_digest)
    content = msgspec.msgpack.encode(
        _StoredOutlines(*metadata, outlines, values, included, photo.fingerprint, photo.checked)
    )
    return content + _compute_checksum(content)


def unpack_outlines(content: bytes, jpeg: bytes = b"") -> SegmentedPhoto:
    """Decode the output of `pack_outlines`, and attach `jpeg`. Raise InputError if `content` is damaged."""
    try:
        if _compute_checksum(content[:-4]) != content[-4:]:
            raise ValueError("the last 4 bytes of content must equal the CRC-32 of the preceding bytes")
        stored = msgspec.msgpack.decode(content[:-4], type=_StoredOutlines)
        included = np.frombuffer(stored.included, "u1").astype(bool)
        outlines = np.frombuffer(stored.outlines, "<c8").reshape(len(included), POINTS_PER_OUTLINE)
        values = np.frombuffer(stored.values, "<f8").reshape(len(included), len(MEASUREMENTS))
    except (msgspec.MsgspecError, ValueError):
        raise InputError(PhotoFileMessage.STORED_OUTLINES_DAMAGED) from None
    metadata = (stored.source, jpeg, stored.fingerprint, stored.checked)
    return SegmentedPhoto(stored.name, stored.size, stored.scale, outlines, values, included, *metadata)
