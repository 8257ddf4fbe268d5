"""Every file form gives the pixels of the clean image."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from fudws_core.errors import FudwsError
from fudws_core.images import read_image

SIZE = 16
RAMP = np.arange(SIZE * SIZE, dtype=np.uint8).reshape(SIZE, SIZE)
GREY = np.dstack([RAMP] * 3)
COLOUR = np.dstack([RAMP, RAMP.T, 255 - RAMP])


def round_trip(path, image, **options):
    image.save(path, **options)
    return read_image(path, SIZE).astype(int)


def write_png(path, width, height, depth, rows):
    """Pillow writes neither 16-bit colour nor a header that promises more than follows."""
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, 2, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows)),
        b"IEND",
    ]
    body = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(body))
    return path


@pytest.mark.parametrize("name", ["a.png", "a.PNG", "a.tif", "a.TIFF", "a.bmp", "a.webp", "a.JPeG"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_formats_and_extension_case(tmp_path, name, mode):
    image = Image.fromarray(COLOUR).convert("RGB" if name == "a.JPeG" else mode)
    pixels = round_trip(tmp_path / name, image, lossless=True, **best_jpeg(name))
    assert np.abs(pixels - COLOUR).max() <= (4 if name == "a.JPeG" else 0)


def best_jpeg(name):
    return {"quality": 100, "subsampling": 0} if ".jp" in name.lower() else {}


def test_content_decides_the_format(tmp_path):
    assert (round_trip(tmp_path / "a.jpg", Image.fromarray(COLOUR), format="PNG") == COLOUR).all()


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("factor", [1, 4, 16, 4095 / 255, 64, 256, 257])
def test_8_to_16_bits_in_a_16_bit_file(tmp_path, suffix, factor):
    image = Image.fromarray((RAMP * float(factor)).round().astype(np.uint16))
    assert np.abs(round_trip(tmp_path / f"a{suffix}", image) - GREY).max() <= 1


def test_deep_grey_keeps_its_contrast(tmp_path):
    dim = RAMP // 2 + 40
    pixels = round_trip(tmp_path / "a.png", Image.fromarray(dim.astype(np.uint16) * 16))
    assert np.abs(pixels[..., 0] - dim).max() <= 1


@pytest.mark.parametrize(
    "values",
    [
        (RAMP / 255).astype(np.float32),
        RAMP.astype(np.float32),
        RAMP.astype(np.int32) * 8 - 1000,
        (RAMP.astype(np.uint16) * 257).astype(">u2"),
    ],
)
def test_float_signed_and_big_endian_tiff(tmp_path, values):
    assert np.abs(round_trip(tmp_path / "a.tif", Image.fromarray(values)) - GREY).max() <= 1


def test_16_bit_colour_is_read_but_12_bit_colour_is_refused(tmp_path):
    full = write_png(tmp_path / "a.png", SIZE, SIZE, 16, (COLOUR * 257.0).astype(">u2"))
    assert (read_image(full, SIZE) == COLOUR).all()
    dark = write_png(tmp_path / "b.png", SIZE, SIZE, 16, (COLOUR * 16.0).astype(">u2"))
    with pytest.raises(FudwsError, match="12-bit colour"):
        read_image(dark, SIZE)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_exif_rotation(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    sideways = Image.fromarray(np.rot90(COLOUR.repeat(2, axis=1)))
    upright = round_trip(tmp_path / "upright.png", Image.fromarray(COLOUR.repeat(2, axis=1)))
    pixels = round_trip(tmp_path / name, sideways, exif=exif, lossless=True, **best_jpeg(name))
    assert np.abs(pixels - upright).max() <= 4


@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_cmyk(tmp_path, name):
    pixels = round_trip(tmp_path / name, Image.fromarray(COLOUR).convert("CMYK"), **best_jpeg(name))
    assert np.abs(pixels - COLOUR).max() <= 2


@pytest.mark.parametrize("name", ["a.png", "a.bmp", "a.tif"])
def test_palette(tmp_path, name):
    image = Image.fromarray(RAMP)
    image.putpalette(COLOUR.tobytes())
    assert (round_trip(tmp_path / name, image) == COLOUR).all()


def test_only_wholly_transparent_pixels_turn_white(tmp_path):
    alpha = np.full_like(RAMP, 128)
    alpha[0] = 0
    for clean, channels in ((COLOUR, COLOUR), (GREY, RAMP)):
        pixels = round_trip(tmp_path / "a.png", Image.fromarray(np.dstack([channels, alpha])))
        assert (pixels[0] == 255).all()
        assert (pixels[1:] == clean[1:]).all()


def test_black_and_white(tmp_path):
    assert (round_trip(tmp_path / "a.png", Image.fromarray(RAMP > 99)) == (GREY > 99) * 255).all()


def test_the_whole_image_is_scaled_without_cropping(tmp_path):
    wide = np.zeros((20, 160), np.uint8)
    wide[:, :20] = 255
    pixels = round_trip(tmp_path / "a.png", Image.fromarray(wide))
    assert pixels.shape == (SIZE, SIZE, 3)
    assert (pixels[:, 0] == 255).all() and (pixels[:, 4:] == 0).all()


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.webp"])
def test_multi_frame_files_are_refused(tmp_path, name):
    with pytest.raises(FudwsError, match="multi-frame file: 2 frames"):
        more = [Image.fromarray(GREY)]
        round_trip(tmp_path / name, Image.fromarray(COLOUR), save_all=True, append_images=more)


def test_a_camera_jpeg_with_a_preview_is_one_image(tmp_path):
    options = {"format": "MPO", "save_all": True, "append_images": [Image.fromarray(GREY)]}
    pixels = round_trip(tmp_path / "a.jpg", Image.fromarray(COLOUR), **options, **best_jpeg(".jpg"))
    assert np.abs(pixels - COLOUR).max() <= 4


@pytest.mark.parametrize("side", [8_000, 60_000])
def test_huge_images_are_refused_from_their_header(tmp_path, side):
    with pytest.raises(FudwsError, match="too large.*50,000,000"):
        read_image(write_png(tmp_path / "a.png", side, side, 8, []), SIZE)


def test_unreadable_files_are_named(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "whole.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "whole.png").read_bytes()[:60])
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "brain.nii.gz").touch()
    Image.fromarray(np.full((4, 4), np.nan, np.float32)).save(tmp_path / "nan.tif")
    expected = {
        "cut.png": "unreadable",
        "empty.jpg": "unreadable",
        "nan.tif": "unreadable",
        "brain.nii.gz": "volume",
        "absent.png": "missing",
    }
    for name, problem in expected.items():
        with pytest.raises(FudwsError, match=f"{name}: {problem}"):
            read_image(tmp_path / name, SIZE)
