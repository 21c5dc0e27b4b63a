"""A pydicom plug-in that decodes the JPEG family with imagecodecs.

pydicom's usual decoder of lossless JPEG is under the GPL, and this project is not.
"""

import imagecodecs
from numpy.typing import NDArray
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

from fundusbench.data.formats.jpeg import decode_strictly

NAME = "fundusbench"
LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)
JPEG = (*LOSSY_JPEG, uid.JPEGLossless, uid.JPEGLosslessSV1)
JPEG_2000 = (uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
SYNTAXES = (*JPEG, *uid.JPEGLSTransferSyntaxes, *JPEG_2000)


def is_available(syntax: str) -> bool:
    return syntax in SYNTAXES


def decode_frame(frame: bytes, runner: DecodeRunner) -> bytes:
    """Decode, and tell pydicom how the samples now lie."""
    if runner.transfer_syntax in JPEG:
        samples = _jpeg(frame, runner)
    elif runner.transfer_syntax in JPEG_2000:
        samples = imagecodecs.jpeg2k_decode(frame)
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    else:
        samples = imagecodecs.jpegls_decode(frame)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * samples.itemsize)
    return samples.tobytes()


def _jpeg(frame: bytes, runner: DecodeRunner) -> NDArray:
    if runner.transfer_syntax in LOSSY_JPEG and runner.bits_stored == 8:
        decode_strictly(frame, "GRAY", (1, 1))  # imagecodecs would pass over damage
    if runner.samples_per_pixel == 1:
        return imagecodecs.jpeg_decode(frame)
    # The frame need not say what its channels are, and libjpeg would guess. It converts no lossless frame.
    if runner.transfer_syntax in LOSSY_JPEG and runner.photometric_interpretation.startswith("YBR_FULL"):
        runner.set_option("photometric_interpretation", "RGB")
        return imagecodecs.jpeg_decode(frame, colorspace="YCbCr", outcolorspace="RGB")
    return imagecodecs.jpeg_decode(frame, colorspace="RGB", outcolorspace="RGB")


for each in SYNTAXES:
    get_decoder(each).add_plugin(NAME, (__name__, decode_frame.__name__))
