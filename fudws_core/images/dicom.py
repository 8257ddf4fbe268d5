"""DICOM files, shown as a viewer would show them (PS3.3 C.11)."""

import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, pixel_array
from pydicom.tag import TagListType

from fudws_core.images.dicom_codecs import DECODERS
from fudws_core.images.grey import (
    BRIGHTEST,
    Scale,
    scale_by_brightest,
    scale_for,
    spread,
    white_of_depth,
)
from fudws_core.images.listing import Content, Decoded, Owner, Resize, patient_key
from fudws_core.images.pixels import finish, finish_deep, room_for
from fudws_core.images.problems import ImageRefused, Kind
from fudws_core.settings import grey_limits

OWNER_TAGS: TagListType = ["PatientID", "StudyInstanceUID"]


def decode_dicom(path: str, resize: Resize) -> Decoded:
    # Deferred, so that a volume is refused without reading its pixels.
    dataset = dcmread(path, force=True, defer_size="1 MB")
    if not any(f"{kind}PixelData" in dataset for kind in ("", "Float", "DoubleFloat")):
        if _is_report(dataset):
            raise ImageRefused(Kind.REPORT)
        raise ImageRefused(Kind.UNREADABLE, "this DICOM file has lost its pixels")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise ImageRefused(Kind.VOLUME, f"{frames} frames")
    with room_for(dataset.Columns, dataset.Rows):
        is_grey = (
            dataset.SamplesPerPixel == 1 and "PALETTE" not in dataset.PhotometricInterpretation
        )
        decoded = _grey(dataset, resize) if is_grey else finish(_colour(dataset), resize)
    return decoded._replace(content=Content(decoded.content.id, *_owner(dataset)))


def read_owner(path: str) -> Owner:
    try:
        return _owner(dcmread(path, force=True, stop_before_pixels=True, specific_tags=OWNER_TAGS))
    except Exception:  # decoding it will say what is wrong
        return Owner()


def _owner(dataset: Dataset) -> Owner:
    return Owner(*(patient_key(str(dataset.get(name) or "")) for name in OWNER_TAGS))


def holds_report(path: str) -> bool:
    try:
        return _is_report(dcmread(path, force=True, stop_before_pixels=True))
    except Exception:  # decoding it will say what is wrong
        return False


def _is_report(dataset: Dataset) -> bool:
    """An image that was cut short has lost its pixels too, and must not pass for a report."""
    kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    return kind is not None and "Image" not in kind.name and "Rows" not in dataset


def _colour(dataset: Dataset) -> Image.Image:
    if dataset.SamplesPerPixel > 1:  # pydicom has already turned YBR into RGB
        return Image.fromarray(spread(_stored_values(dataset), 0, 2**dataset.BitsStored - 1))
    values = apply_color_lut(_stored_values(dataset), dataset)
    return Image.fromarray(spread(values, *scale_by_brightest(values)))


def _grey(dataset: Dataset, resize: Resize) -> Decoded:
    stored = _stored_values(dataset)
    values = apply_modality_lut(
        stored, _frame_settings(dataset, "PixelValueTransformationSequence")
    )
    if dataset.get("BitsStored") == 1:
        values = values.astype(bool)
    settings = _frame_settings(dataset, "FrameVOILUTSequence")
    by_brightest = _as_file_says(values, settings, trust_declared_bits=True)
    if by_brightest is None:
        by_brightest = spread(values, *scale_by_brightest(values))
    shown, scale = by_brightest, None
    if resize.grey != BRIGHTEST:
        shown, scale = _by_rule(values, _is_padding(stored, dataset), dataset, resize.grey)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        shown, by_brightest = 255 - shown, 255 - by_brightest
    return finish_deep(shown, by_brightest, resize, scale)


def _by_rule(
    values: np.ndarray, is_padding: np.ndarray | None, dataset: Dataset, rule: str
) -> tuple[np.ndarray, Scale | None]:
    """The limits that a user gave go first, then the file's own window, then the usual rules."""
    bits, shown, scale = dataset.get("BitsStored") or 32, None, None
    if not grey_limits(rule) or bits <= 8:
        settings = _frame_settings(dataset, "FrameVOILUTSequence")
        shown = _as_file_says(values, settings, trust_declared_bits=False)
    if shown is None:
        rescale = _frame_settings(dataset, "PixelValueTransformationSequence")
        slope, intercept = _first(rescale, "RescaleSlope"), _first(rescale, "RescaleIntercept")
        is_ct = dataset.get("Modality") == "CT" and intercept is not None
        is_as_stored = slope in (None, 1) and not intercept and "ModalityLUTSequence" not in rescale
        body = values if is_padding is None else values[~is_padding]
        scale = scale_for(body, rule, bits if is_as_stored else 16, is_ct)
        shown = spread(values, *scale)
    if is_padding is not None and dataset.PhotometricInterpretation != "MONOCHROME1":
        shown[is_padding] = 0
    return shown, scale if bits > 8 else None


def _is_padding(stored: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    """The pixels outside the scan, if the file declares them and there is a scan too."""
    limits = [dataset.get(name) for name in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    # The cast reads 63536 as -2000 where a file declares a signed value as unsigned.
    ends = np.array([limit for limit in limits if isinstance(limit, int)], np.int64).astype(
        stored.dtype
    )
    if not len(ends):
        return None
    is_padding = (stored >= ends.min()) & (stored <= ends.max())
    return None if is_padding.all() else is_padding


def _stored_values(dataset: Dataset) -> np.ndarray:
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, _ = dataset.original_encoding
        dataset.file_meta.TransferSyntaxUID = (
            uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        )
    syntax = dataset.file_meta.TransferSyntaxUID
    try:
        values = pixel_array(dataset, decoding_plugin=DECODERS.get(syntax, ""))
    except (RuntimeError, NotImplementedError) as error:
        raise ImageRefused(Kind.COMPRESSION, syntax.name) from error
    if values.ndim > 2 + (dataset.SamplesPerPixel > 1):  # more frames than the header admits
        raise ImageRefused(Kind.VOLUME, f"{len(values)} frames")
    return values


def _frame_settings(dataset: Dataset, keyword: str) -> Dataset:
    """Enhanced CT and MR files keep rescale and window in functional groups."""
    for groups in ("PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"):
        for group in dataset.get(groups) or []:
            if group.get(keyword):
                return group.get(keyword)[0]
    return dataset


def _as_file_says(
    values: np.ndarray, settings: Dataset, trust_declared_bits: bool
) -> np.ndarray | None:
    """By its lookup table or window. pydicom's own does not say which output value is white."""
    if settings.get("VOILUTSequence"):
        length, first, bits = settings.VOILUTSequence[0].LUTDescriptor
        white = 2**bits - 1
        if not trust_declared_bits:  # some readers declare 16 bits and fill 12
            inputs = np.arange(first, first + (length or 2**16), dtype=np.int32)
            white = min(white, white_of_depth(apply_voi(inputs, settings).max()))
        return spread(apply_voi(values.astype(np.int32), settings), 0, white)
    centre, width = _first(settings, "WindowCenter"), _first(settings, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    function = settings.get("VOILUTFunction")
    if function == "SIGMOID":
        return spread(np.tanh((values.astype(np.float32) - centre) * (2 / width)), -1, 1)
    white = centre + width / 2 - (0 if function == "LINEAR_EXACT" or width <= 1 else 1)
    return spread(values, centre - width / 2, white)


def _first(settings: Dataset, keyword: str) -> float | None:
    if keyword not in settings or settings[keyword].is_empty:
        return None
    element = settings[keyword]
    return float(element.value[0] if element.VM > 1 else element.value)
