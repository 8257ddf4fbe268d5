"""Compressed DICOM pixels: a pydicom plugin that hands them to imagecodecs.

pydicom's own plugins for these syntaxes abort the process on some damaged files, are under the GPL,
or lack wheels for new Pythons.
"""

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

PLUGIN = "fudws"
JPEG_LOSSLESS = (uid.JPEGLossless, uid.JPEGLosslessSV1)
JPEG_2000 = (
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.HTJ2K,
)
OWN_SYNTAXES = (*JPEG_LOSSLESS, *uid.JPEGLSTransferSyntaxes, *JPEG_2000)
# One decoder for each syntax, so that images' ids do not depend on what else is installed.
DECODERS = {
    uid.JPEGBaseline8Bit: "pillow",
    uid.JPEGExtended12Bit: "pillow",
    **dict.fromkeys(OWN_SYNTAXES, PLUGIN),
}


def is_available(syntax: str) -> bool:
    return syntax in OWN_SYNTAXES


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytearray:
    if runner.transfer_syntax in JPEG_LOSSLESS:
        # The same space on both sides turns off libjpeg's conversion, which is pydicom's job.
        space = "RGB" if runner.samples_per_pixel > 1 else "GRAYSCALE"
        values = imagecodecs.jpeg8_decode(frame, colorspace=space, outcolorspace=space)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        values = imagecodecs.jpegls_decode(frame)
    else:
        values = imagecodecs.jpeg2k_decode(frame, planar=False)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    if values.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("the pixels are of another size than the header says")
    runner.set_option("bits_allocated", 8 * values.itemsize)
    runner.set_option("planar_configuration", 0)
    return bytearray(np.ascontiguousarray(values).data)


for syntax in OWN_SYNTAXES:
    # A silo imports this module afresh for each app bundle.
    if PLUGIN in (decoder := get_decoder(syntax)).available_plugins:
        decoder.remove_plugin(PLUGIN)
    decoder.add_plugin(PLUGIN, (__name__, "decode_frame"))
