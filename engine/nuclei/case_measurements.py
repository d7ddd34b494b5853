"""Serialisable photos and measurements of one case, shared by the form, drafts and the register.

This module imports no imaging library.
"""

from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from needlepoint.table_io.table import NucleusRecipe

if TYPE_CHECKING:
    from needlepoint.nuclei.segmented_photo import SegmentedPhoto


class PackedPhoto(Struct, frozen=True):
    """A JPEG without metadata, and its outlines as serialised by `pack_outlines`."""

    name: str = msgspec.field(name="name")
    jpeg: bytes = msgspec.field(name="jpeg")
    outlines: bytes = msgspec.field(name="outlines")
    fingerprint: str = msgspec.field(name="fingerprint", default="")
    microns_per_pixel: float = msgspec.field(name="microns", default=0.0)
    checked: bool = msgspec.field(name="checked", default=True)

    def unpack(self) -> "SegmentedPhoto":
        """Return the photo with its outlines decoded, for display or editing."""
        from needlepoint.nuclei.segmented_photo import unpack_outlines

        return unpack_outlines(self.outlines, self.jpeg)


class PhotoMeasurements(Struct, frozen=True):
    """The photos of one case, the recipe that measured them, and the resulting text of each field by name."""

    recipe: NucleusRecipe = msgspec.field(name="recipe")
    photos: tuple[PackedPhoto, ...] = msgspec.field(name="photos")
    fields: dict[str, str] = msgspec.field(name="fields")

    def __post_init__(self) -> None:
        """Validate `recipe`. This also runs on decoding, so a damaged draft is skipped and cannot block start-up."""
        if self.recipe.photos is None:
            raise ValueError("recipe.photos must be a PhotoProtocol, got None")
