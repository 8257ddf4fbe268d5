"""DICOM files, shown as a viewer would show them (PS3.3 C.11)."""

import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, pixel_array

from fudws_core.images.dicom_codecs import DECODERS
from fudws_core.images.listing import Decoded, Resize, patient_key
from fudws_core.images.pixels import finish, room_for, spread, to_8_bits
from fudws_core.images.problems import ImageRefused, Kind


def decode_dicom(path: str, resize: Resize) -> Decoded:
    # Deferred, so that a volume is refused without reading its pixels.
    dataset = dcmread(path, force=True, defer_size="1 MB")
    if not any(f"{kind}PixelData" in dataset for kind in ("", "Float", "DoubleFloat")):
        raise ImageRefused(Kind.UNREADABLE, "this DICOM file holds no image")
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        raise ImageRefused(Kind.VOLUME, f"{frames} frames")
    with room_for(dataset.Columns, dataset.Rows):
        image = Image.fromarray(_display(dataset))
        return finish(image, resize, patient_key(str(dataset.get("PatientID") or "")))


def _display(dataset: Dataset) -> np.ndarray:
    photometric = dataset.PhotometricInterpretation
    if photometric == "PALETTE COLOR":
        return to_8_bits(apply_color_lut(_stored_values(dataset), dataset))
    if dataset.SamplesPerPixel > 1:  # pydicom has already turned YBR into RGB
        return spread(_stored_values(dataset), 0, 2**dataset.BitsStored - 1)
    rescale = _frame_settings(dataset, "PixelValueTransformationSequence")
    values = apply_modality_lut(_stored_values(dataset), rescale)
    if dataset.get("BitsStored") == 1:
        values = values.astype(bool)
    grey = _window(values, _frame_settings(dataset, "FrameVOILUTSequence"))
    return 255 - grey if photometric == "MONOCHROME1" else grey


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


def _window(values: np.ndarray, settings: Dataset) -> np.ndarray:
    """pydicom's own windowing does not say which output value is white, so it is done here."""
    if settings.get("VOILUTSequence"):
        bits = settings.VOILUTSequence[0].LUTDescriptor[2]
        return spread(apply_voi(values.astype(np.int32), settings), 0, 2**bits - 1)
    centre, width = _first(settings, "WindowCenter"), _first(settings, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return to_8_bits(values)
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
