"""DICOM, on the files that ship with pydicom and on variations of one of them."""

import json
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from federations import ROOT, fudws
from pydicom.data import get_testdata_file
from pydicom.pixels import apply_modality_lut, apply_voi_lut

from fudws_core.errors import FudwsError
from fudws_core.images import load_images, read_image

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RAMP = np.arange(256).reshape(16, 16)


def sample(name):
    return Path(get_testdata_file(f"{name}.dcm", download=False))


def write_dicom(path, values, photometric="MONOCHROME2", **elements):
    dataset = pydicom.dcmread(sample("MR_small"))
    del dataset.WindowCenter, dataset.WindowWidth
    dataset.set_pixel_data(values.astype(np.uint16), photometric, 12)
    dataset.update(elements)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path)
    return path


def item(**elements):
    dataset = pydicom.Dataset()
    dataset.update(elements)
    return [dataset]


def grey(path, size=16):
    return read_image(path, size)[..., 0].astype(int)


@pytest.mark.parametrize(
    ("name", "same_as", "tolerance"),
    [
        ("MR_small_implicit", "MR_small", 0),
        ("MR_small_bigendian", "MR_small", 0),
        ("MR_small_padded", "MR_small", 0),
        ("MR_small_RLE", "MR_small", 0),
        ("MR_small_jp2klossless", "MR_small", 0),
        ("MR_small_jpeg_ls_lossless", "MR_small", 0),
        ("SC_rgb_jpeg_gdcm", "SC_rgb_rle", 0),
        ("SC_rgb_rle_16bit", "SC_rgb_rle", 0),
        ("SC_rgb_rle_32bit", "SC_rgb_rle", 0),
        ("SC_rgb_gdcm_KY", "SC_rgb_rle", 1),
        ("SC_rgb_jls_lossy_line", "SC_rgb_rle", 2),
        ("SC_rgb_jpeg_dcmtk", "SC_rgb_rle", 2),
        ("SC_rgb_dcmtk_+eb+cr", "SC_rgb_rle", 2),
        ("SC_ybr_full_422_uncompressed", "SC_rgb_rle", 5),
    ],
)
def test_transfer_syntaxes_agree(name, same_as, tolerance):
    difference = read_image(sample(name), 64).astype(int) - read_image(sample(same_as), 64)
    assert np.abs(difference).mean() <= tolerance


@pytest.mark.parametrize(
    "name",
    [
        "CT_small",
        "693_J2KI",
        "J2K_pixelrep_mismatch",
        "JPEGLSNearLossless_16",
        "examples_overlay",
        "examples_palette",
        "examples_rgb_color",
        "examples_jpeg2k",
        "image_dfl",
        "liver_1frame",
    ],
)
def test_real_files_are_neither_black_nor_white(name):
    pixels = read_image(sample(name), 64)
    assert pixels.min() < 64 and pixels.max() > 128


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("examples_ybr_color", "multi-frame file: 30 frames"),
        ("rtdose", "multi-frame file: 15 frames"),
        ("SC_rgb_rle_2frame", "multi-frame file: 2 frames"),
        ("rtplan", "holds no image"),
        ("MR_truncated", "unreadable"),
        ("JPGExtended", "cannot be decoded: JPEG Extended.*without compression"),
        ("JPEG2000-embedded-sequence-delimiter", "cannot be decoded"),
    ],
)
def test_refusals(name, message):
    with pytest.raises(FudwsError, match=message):
        read_image(sample(name), 16)


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
def test_rescale_and_window_agree_with_pydicom(tmp_path, function):
    window = {"WindowCenter": [40, 600], "WindowWidth": [400, 50], "VOILUTFunction": function}
    path = write_dicom(tmp_path / "IM1", RAMP * 4, RescaleSlope=2, RescaleIntercept=-1000, **window)
    dataset = pydicom.dcmread(path)
    shown = apply_voi_lut(apply_modality_lut(dataset.pixel_array, dataset), dataset)
    assert np.abs(grey(path) - (shown + 1000) / (2 * 4095) * 255).max() <= 0.51


def test_enhanced_files_keep_rescale_and_window_elsewhere(tmp_path):
    groups = item(
        PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=-1000),
        FrameVOILUTSequence=item(WindowCenter=128, WindowWidth=256),
    )
    path = write_dicom(tmp_path / "a", RAMP + 1000, SharedFunctionalGroupsSequence=groups)
    assert (grey(path) == RAMP).all()


def test_a_lookup_table_replaces_the_window(tmp_path):
    table = item(LUTDescriptor=[256, 0, 16])
    table[0].add_new("LUTData", "US", [257 * (255 - value) for value in range(256)])
    assert (grey(write_dicom(tmp_path / "a", RAMP, VOILUTSequence=table)) == 255 - RAMP).all()


@pytest.mark.parametrize("window", [{}, {"WindowCenter": None, "WindowWidth": None}])
def test_12_bits_without_a_window_and_monochrome1(tmp_path, window):
    plain = write_dicom(tmp_path / "a", RAMP * 16, **window)
    inverted = write_dicom(tmp_path / "b", 4095 - RAMP * 16, "MONOCHROME1", **window)
    assert np.abs(grey(plain) - RAMP).max() <= 1
    assert np.abs(grey(inverted) - RAMP).max() <= 1


def test_a_file_without_preamble_or_extension(tmp_path):
    dataset = pydicom.dcmread(sample("MR_small_implicit"))
    dataset.preamble = None
    del dataset.file_meta
    dataset.save_as(tmp_path / "IM0001")
    assert (grey(tmp_path / "IM0001") == grey(sample("MR_small"))).all()


@pytest.mark.parametrize("syntax", ["ExplicitVRLittleEndian", "DeflatedExplicitVRLittleEndian"])
def test_pixels_too_large_to_read_with_the_header(tmp_path, syntax):
    path = write_dicom(tmp_path / "a", np.full((1024, 1024), 4095))
    dataset = pydicom.dcmread(path)
    dataset.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
    dataset.save_as(path)
    assert (grey(path) == 255).all()


def write_jpeg_lossless(path, values):
    dataset = pydicom.dcmread(write_dicom(path, values))
    frame = imagecodecs.jpeg8_encode(values.astype(np.uint16), lossless=True, bitspersample=12)
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    dataset.PixelData = pydicom.encaps.encapsulate([bytes(frame)])
    dataset["PixelData"].VR = "OB"
    dataset.save_as(path)
    return path


def test_12_bit_jpeg_lossless(tmp_path):
    plain = write_dicom(tmp_path / "a", RAMP * 16)
    assert (grey(write_jpeg_lossless(tmp_path / "b", RAMP * 16)) == grey(plain)).all()


@pytest.mark.parametrize(
    "name", ["SC_rgb_jpeg_gdcm", "MR_small_jpeg_ls_lossless", "MR_small_jp2klossless"]
)
def test_damaged_compressed_files_are_problems_and_end_no_process(tmp_path, name):
    whole, random = sample(name).read_bytes(), np.random.default_rng(0)
    pixels = whole.rindex(b"\xe0\x7f\x10\x00")
    (tmp_path / "ct").mkdir()
    for number in range(400):
        content = np.frombuffer(whole, np.uint8).copy()
        content[pixels + 20 + random.integers(0, 100, 3)] = random.integers(0, 256, 3)
        (tmp_path / "ct" / f"{number}.dcm").write_bytes(content.tobytes())
    checked = fudws("check", tmp_path, "--json", "--classes", "ct", fails=True)
    found = json.loads(checked.stdout)
    assert found["problems"] and found["images"] + len(found["problems"]) == 400


def test_huge_images_are_refused(tmp_path):
    with pytest.raises(FudwsError, match="too large"):
        grey(write_dicom(tmp_path / "a", RAMP, Rows=9000, Columns=9000))


def test_patient_ids_group_images_unless_a_manifest_overrides_them(tmp_path):
    source = tmp_path / "silo"
    for number, patient in enumerate(["P1", "P1", "P2", "", "", "Anonymous", "Anonymous"]):
        ids = {"PatientID": patient, "StudyInstanceUID": f"1.{number}"}
        write_dicom(source / "ct" / f"IM{number}", RAMP + number * 300, **ids)
    assert len(set(load_images(source, tmp_path / "a", ["ct"], 8, 0).groups)) == 6
    (source / "list.csv").write_text("file,label,patient\nct/IM0,ct,A\nct/IM1,ct,B\n")
    assert len(set(load_images(source, tmp_path / "b", ["ct"], 8, 0).groups)) == 2


def test_the_package_imports_neither_pydicom_nor_torch():
    code = "import sys, fudws_core.images; print({'pydicom', 'torch'} & set(sys.modules))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT)
    assert output.strip() == b"set()"
