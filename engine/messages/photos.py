"""Messages about photos (files, scale, outlines and review), and about saving a chart as an image."""

from needlepoint.messages.code import MessageCode


class PhotoFileMessage(MessageCode):
    """Messages about finding, decoding and storing photos."""

    NO_PHOTOS_FOUND = "There are no JPEG, PNG, BMP or TIFF photos there."
    PHOTO_PATH_NOT_A_FILE = "{file_name} is not a file."
    PHOTO_FORMAT_UNRECOGNISED = "{file_name} is not a JPEG, PNG, BMP or TIFF photo, or is damaged."
    PHOTO_FILE_DAMAGED = "{file_name} is damaged or cut short. Copy it from the camera again."
    PHOTO_OUT_OF_MEMORY = "{file_name} is damaged, or too large for the memory that is free."
    PHOTO_IS_WHOLE_SLIDE = "{file_name} is a whole-slide scan. Export a few fields from its viewer as TIFF or PNG."
    PHOTO_IS_IMAGE_STACK = "{file_name} is a stack of several images. Save each field as a photo of its own."
    PHOTO_TOO_MANY_PIXELS = (
        "{file_name} has {megapixels:,.1f} megapixels, and the most is {max_megapixels}. "
        "Crop it to the field that matters."
    )
    PHOTO_SIDE_TOO_LONG = "{file_name} is over {max_side_pixels:,} pixels long. Crop it to the field that matters."
    STORED_PHOTO_DAMAGED = "A stored photo is damaged. Restore it from a backup, or measure the case again."
    STORED_OUTLINES_DAMAGED = "A photo's stored outlines are damaged. Restore a backup, or measure it again."
    PHOTO_DIRECTORIES_NESTED = (
        "{directory_name:quoted} has photos in folders of its own, so it is unclear whose they are. "
        "Choose a folder that holds one photo, or one folder of photos, for each case."
    )
    PHOTO_CASE_ID_COLLISION = (
        "{first_path} and {second_path} would both be case {case_id:quoted}. "
        "Rename one, or put both in one subfolder if they are of one case."
    )


class PhotoQualityMessage(MessageCode):
    """Reasons why a photo cannot be measured."""

    PHOTO_TOO_DARK = "{file_name} is blank or far too dark. Check the lamp and the camera's port."
    PHOTO_BLANK = "{file_name} is blank: nothing stained can be seen in it."
    PHOTO_OVEREXPOSED = (
        "{file_name} is overexposed, which shrinks nuclei and hides pale ones. Dim the lamp or shorten the exposure."
    )
    PHOTO_BLURRED = "{file_name} is too blurred to measure. Focus on the nuclei and check the scale."


class PhotoScaleMessage(MessageCode):
    """Messages about the scale of a microscope, in µm per pixel."""

    SCALE_OUT_OF_RANGE = (
        "The scale must be from {min_scale} to {max_scale:g} µm a pixel. At 40× it is usually 0.1 to 0.3."
    )
    SCALE_LINE_TOO_SHORT = "Draw a longer line, across as many divisions as the photo shows."
    SCALE_INPUT_INCOMPLETE = "Give the microscope and objective a name, and their scale as a number."
    SCALE_ALREADY_SET = "{scale_name:quoted} is set to {microns_per_pixel:number} µm a pixel already."
    SCALE_FROM_PHOTO_METADATA = "This is the calibration stored in {file_name}. Save it only if you trust it."
    SCALE_QUESTION = "Which microscope and objective took these photos?"
    SCALE_REQUIRED = "Nothing can be measured without a scale. Set one, and add the photos again."
    SCALE_PHOTO_SIZE_MISMATCH = (
        "This photo is {long_side} × {short_side} pixels, but the scale was set on {expected_long_side} × "
        "{expected_short_side}. If it was resized or is from another camera, and not just cropped, every size is wrong."
    )
    SCALE_FIELD_OF_VIEW_IMPLAUSIBLE = (
        "At this scale {file_name} spans {width_microns:,.0f} × {height_microns:,.0f} µm, which is no field of a "
        "high-power objective. Check the scale."
    )
    SCALE_NUCLEUS_AREA_IMPLAUSIBLE = (
        "A typical nucleus measures {median_area:figure} µm², which is unlikely. Check the scale."
    )
    SCALE_WARNING_FOR_PHOTO = "Photo {photo_number}: {reason}"
    SCALE_WARNING_FOR_CASES = "The scale is in doubt for {case_ids:quoted_list}. {reason}"


class PhotoProtocolMessage(MessageCode):
    """Messages about the stain, the nucleus selection mode and the segmentation version."""

    PHOTO_PROTOCOL_NOT_STATED = (
        "There is no result, since {file_name} does not say how its cases were measured. The form's protocol "
        "is “{protocol}”. Use Measure from photos, or a file from “measure --cases” with --stain."
    )
    PHOTO_PROTOCOL_MISMATCH = (
        "The photos are measured in another way than the form's cases: {differences:list}. "
        "The figures cannot be compared, so there is no result."
    )
    PHOTO_STAIN_DIFFERS = "the stain is “{actual}” and not “{expected}”"
    NUCLEUS_SELECTION_DIFFERS = "the choice of nuclei is “{actual}” and not “{expected}”"
    SEGMENTATION_VERSION_DIFFERS = "the outliner is version {actual} and not version {expected}"
    PHOTO_PROTOCOL_NOT_SCORED = "{reason} You can still keep these photos with the case."
    PHOTO_STAIN_REQUIRED = "Choose the stain, since nuclei differ in size from one to another."
    NUCLEUS_SELECTION_RESET_WARNING = "Another way of choosing nuclei starts your selection afresh."


class OutlineEditMessage(MessageCode):
    """Reasons why an edit of a photo's outlines is rejected."""

    NO_NUCLEUS_AT_CLICK = "No nucleus was found there. Click its middle, or draw it."
    NUCLEUS_TOUCHES_BORDER = "The photo's edge cuts that nucleus, so it cannot be measured."
    DRAWN_OUTLINE_TOO_LARGE = "That is far larger than a nucleus. Draw around one at a time."
    DRAWN_OUTLINE_TOO_SMALL = "That is too small to be a nucleus. Draw all the way around it."
    SPLIT_LINE_MISSES_OUTLINE = "Draw the line right across one outline, where the two nuclei meet."
    MERGE_NEEDS_TWO_OUTLINES = "Draw the line from inside one outline to inside its neighbour."
    OUTLINES_TOO_FAR_APART = "Those outlines lie too far apart to be one nucleus. Draw around it instead."
    NO_NUCLEUS_IN_REGION = "No included nucleus lies in that region. Draw all the way around it."
    NUCLEUS_AREA_THRESHOLD_REQUIRED = "Type an area in µm². The gallery shows each nucleus's."


class PhotoReviewMessage(MessageCode):
    """Messages about reviewing the photos of one case."""

    PHOTO_ALREADY_ADDED = "{file_name} is here already, as {existing_name}."
    PHOTO_NOT_ADDED = "Not added: {reason}"
    MORE_PHOTOS_REJECTED = "And {photo_count} more."
    TOO_MANY_PHOTOS_IN_CASE = "A case can have {max_photos} photos at most. Are these all of one aspirate?"
    TOO_FEW_NUCLEI_DETECTED = "At least {min_nuclei} nuclei are needed for a result. Add another photo."
    TOO_FEW_NUCLEI_SELECTED = "At least {min_nuclei} nuclei are needed for a result. Click more, or add another photo."
    PHOTO_SEGMENTATION_BUSY = "Wait until these photos are outlined, and then add the others."
    PHOTOS_RESEGMENTED = "The photos were outlined afresh at that scale. Undo brings the earlier outlines back."
    EXAMPLE_PHOTOS_FOR_PRACTICE = (
        "These are Pap smears from the CRIC collection, for practice. Their measurements cannot go into a case."
    )
    EXAMPLE_PHOTOS_STILL_PRESENT = "Take the example photos out first, so that they do not count for a patient."
    PHOTO_REVIEW_UNSAVED = "These photos and outlines are not with the case yet."


class PhotoStudyMessage(MessageCode):
    """Messages about reviewing a directory of photos of many cases, for training."""

    PHOTO_STUDY_CONTENTS = (
        "{directory_name} holds {photo_count:count photo} of {case_count:count case}, "
        "such as {example_ids:quoted_list}."
    )
    PHOTO_STUDY_SIMILAR_CASE_IDS = (
        "Taken as separate cases: {case_ids:quoted_list}. "
        "If they are more photos of another case, put each case's photos in one subfolder first."
    )
    PHOTO_STUDY_STARTED = "Outlining the nuclei. You can close this window, and go on later from where it stopped."
    PHOTO_STUDY_CASE_TOO_LARGE = "{case_id} holds {photo_count} photos, too many for one case."
    PHOTO_OF_ERASED_PATIENT = "{file_name} is the photo of a patient who was erased. Delete it from the folder."
    PHOTO_SHARED_BY_CASES = "{case_ids:quoted_list} have the very same photo, so it counts for none of them."
    NO_PHOTO_MEASURED = "No photo could be measured. {reasons}"
    PHOTO_CHANGED_SINCE_SEGMENTATION = "A photo has changed since it was outlined. Close this window and go on afresh."
    PHOTO_SKIPPED = "Left out: {reason}"
    PHOTOS_SKIPPED_SUMMARY = "Left out: {photo_count:count photo}. {reasons}"
    OUTLINES_UNCHECKED = (
        "The outlines of {case_count:count case} were not checked. A model learns from outlines as they stand, so "
        "correct a patient's no more and no less than these."
    )
    PHOTO_STUDY_ALL_CHECKED = "Every case is checked. Go on to training."
    OUTLINE_CORRECTIONS_NOT_SAVED = "This case's corrections could not be saved."


class ChartExportMessage(MessageCode):
    """Messages about saving a chart as an image file."""

    FIGURE_FORMAT_UNSUPPORTED = "Give the figure a name that ends in .svg, .pdf or .png."
