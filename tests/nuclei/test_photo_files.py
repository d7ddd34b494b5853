"""Decoding of photo files to upright 8-bit RGB pixels, and grouping of photo files by case."""

import contextlib
import errno
import io
import os
import struct
import zlib

import numpy as np
import pytest
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from needlepoint.errors import InputError
from needlepoint.messages.photos import PhotoFileMessage
from needlepoint.messages.storage import StorageMessage
from needlepoint.nuclei.photo_files import group_photos_by_case, read_photo
from needlepoint.nuclei.segmented_photo import encode_stored_copy
from tests.message_checks import raises_code

PIXELS = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def build_png(width, height, bit_depth, scanlines):
    """Return the bytes of an RGB PNG file with the given header values and uncompressed `scanlines`."""

    def build_chunk(chunk_type, content):
        return (
            struct.pack(">I", len(content)) + chunk_type + content + struct.pack(">I", zlib.crc32(chunk_type + content))
        )

    header = build_chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bit_depth, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + build_chunk(b"IDAT", zlib.compress(scanlines)) + build_chunk(b"IEND", b"")


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
def test_format_is_detected_from_content(tmp_path, suffix):
    Image.fromarray(PIXELS).save(tmp_path / f"a{suffix}")
    photo = read_photo((tmp_path / f"a{suffix}").rename(tmp_path / "a.jpg"))
    assert (np.asarray(photo.image) == PIXELS).all()


@pytest.mark.parametrize("bit_depth", [10, 12, 16])
@pytest.mark.parametrize("file_variant", ["grey", "colour", "big-endian", "compressed", "planes", "png"])
def test_16_bit_pixels_are_scaled_by_effective_bit_depth(tmp_path, bit_depth, file_variant):
    pixels = PIXELS[..., 0] if file_variant == "grey" else PIXELS
    wide_pixels = np.rint(pixels / 255 * (2**bit_depth - 1)).astype(np.uint16)
    path = tmp_path / "deep"
    if file_variant == "png":
        path.write_bytes(build_png(64, 48, 16, b"".join(b"\0" + row.astype(">u2").tobytes() for row in wide_pixels)))
    elif file_variant == "planes":
        tifffile.imwrite(path, wide_pixels.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    else:
        options = {"big-endian": {"byteorder": ">"}, "compressed": {"compression": "zlib"}}.get(file_variant, {})
        tifffile.imwrite(path, wide_pixels, **options)
    assert np.abs(np.asarray(read_photo(path).image) - np.atleast_3d(pixels).astype(int)).max() <= 1


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_exif_orientation_is_applied_and_metadata_is_removed(tmp_path, suffix):
    pixels = np.full((48, 64, 3), 255, np.uint8)
    pixels[:16, :16] = 0
    exif = Image.Exif()
    # The EXIF tags are Orientation (6 is a quarter turn clockwise), ImageDescription and Artist.
    exif.update({274: 6, 270: "Jane Doe", 315: "Jane Doe"})
    path = tmp_path / f"a{suffix}"
    Image.fromarray(pixels).save(path, exif=exif, comment=b"Jane Doe")
    photo = read_photo(path)
    assert np.abs(np.asarray(photo.image).astype(int) - np.rot90(pixels, -1)).mean() < 2
    assert b"Jane Doe" in path.read_bytes()
    assert b"Jane" not in encode_stored_copy(photo)
    assert not Image.open(io.BytesIO(encode_stored_copy(photo))).getexif()


def test_transparent_pixels_become_white(tmp_path):
    Image.new("RGBA", (8, 8), (0, 0, 0, 0)).save(tmp_path / "a.png")
    assert (np.asarray(read_photo(tmp_path / "a.png").image) == 255).all()


def test_scale_is_read_only_from_microscopy_metadata(tmp_path):
    tifffile.imwrite(tmp_path / "ij.tif", PIXELS, imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    tifffile.imwrite(tmp_path / "ome.tif", PIXELS, ome=True, metadata={"PhysicalSizeX": 0.125})
    tifffile.imwrite(tmp_path / "nm.tif", PIXELS, ome=True, metadata={"PhysicalSizeX": 1, "PhysicalSizeXUnit": "nm"})
    Image.fromarray(PIXELS).save(tmp_path / "dpi.tif", dpi=(96, 96))
    metadata_scales = [read_photo(tmp_path / f"{name}.tif").metadata_scale for name in ("ij", "ome", "nm", "dpi")]
    assert metadata_scales == [0.25, 0.125, None, None]


def test_invalid_photo_raises_specific_error_with_file_name(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:1200])
    (tmp_path / "table.png").write_text("a,b\n1,2\n")
    (tmp_path / "empty.png").touch()
    (tmp_path / "huge.png").write_bytes(build_png(20_000, 20_000, 8, b""))
    (tmp_path / "slide.ndpi").touch()
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([PIXELS] * 2))
    with tifffile.TiffWriter(tmp_path / "pyramid.tif") as pyramid:
        pyramid.write(PIXELS, tile=(16, 16))
        pyramid.write(PIXELS[::2, ::2], tile=(16, 16))
    for file_name, message_code, expected_values in [
        ("cut.jpg", PhotoFileMessage.PHOTO_FILE_DAMAGED, {}),
        ("table.png", PhotoFileMessage.PHOTO_FORMAT_UNRECOGNISED, {}),
        ("empty.png", PhotoFileMessage.PHOTO_FORMAT_UNRECOGNISED, {}),
        ("huge.png", PhotoFileMessage.PHOTO_TOO_MANY_PIXELS, {"megapixels": 400}),
        ("slide.ndpi", PhotoFileMessage.PHOTO_IS_WHOLE_SLIDE, {}),
        ("pyramid.tif", PhotoFileMessage.PHOTO_IS_WHOLE_SLIDE, {}),
        ("stack.tif", PhotoFileMessage.PHOTO_IS_IMAGE_STACK, {}),
        ("absent.jpg", StorageMessage.FILE_OPERATION_FAILED, {"reason": os.strerror(errno.ENOENT).lower()}),
    ]:
        with raises_code(message_code, file_name=file_name, **expected_values):
            read_photo(tmp_path / file_name)


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["JPEG", "PNG", "BMP", "TIFF"]), st.integers(0, 200), st.integers(0, 255), st.booleans())
def test_corrupted_photo_is_decoded_or_rejected(tmp_path, image_format, offset, byte, is_truncated):
    content = io.BytesIO()
    Image.fromarray(PIXELS).save(content, image_format)
    damaged = bytearray(content.getvalue())
    damaged[offset] = byte
    (tmp_path / "a").write_bytes(damaged[: len(damaged) // 2] if is_truncated else damaged)
    with contextlib.suppress(InputError):
        assert read_photo(tmp_path / "a").image.mode == "RGB"


def test_each_photo_or_subdirectory_is_one_case(tmp_path):
    for name in (
        "A10.jpg",
        "A2.PNG",
        "A2.labels.png",
        "._A3.jpg",
        "notes.txt",
        "24.10/1.jpg",
        "24.10/2.tif",
        "x/y.csv",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    file_names_by_case = {
        case_id: [path.name for path in paths] for case_id, paths in group_photos_by_case([tmp_path]).items()
    }
    assert file_names_by_case == {"A2": ["A2.PNG"], "A10": ["A10.jpg"], "24.10": ["1.jpg", "2.tif"]}
    (tmp_path / "a2.jpg").touch()
    with raises_code(PhotoFileMessage.PHOTO_CASE_ID_COLLISION):
        group_photos_by_case([tmp_path])
    (tmp_path / "x" / "deeper").mkdir()
    (tmp_path / "x" / "deeper" / "1.jpg").touch()
    with raises_code(PhotoFileMessage.PHOTO_DIRECTORIES_NESTED, directory_name="x"):
        group_photos_by_case([tmp_path])
