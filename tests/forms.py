"""One picture in the forms in which people save it. Each function writes 8-bit RGB `image` to `path`."""

import io

import cv2
import imagecodecs
import numpy as np
import PIL.Image
import pydicom
import tifffile
from pydicom import uid
from pydicom.encaps import encapsulate


def scaled(image, bits):
    return np.rint(image * ((2**bits - 1) / 255)).astype(np.uint8 if bits == 8 else np.uint16)


def pillow_bytes(image, kind, **options):
    PIL.Image.fromarray(image).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def write_dicom(path, samples, colours="RGB", bits=8, syntax=None, frame=None, **tags):
    """`frame` is the samples' encoding, for the syntaxes that pydicom cannot write."""
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.Modality = uid.OphthalmicPhotography8BitImageStorage, "OP"
    dataset.set_pixel_data(
        np.ascontiguousarray(samples), "RGB" if frame and samples.ndim == 3 else colours, bits
    )
    dataset.update(tags)
    if frame:
        dataset.PixelData, dataset.PhotometricInterpretation = encapsulate([bytes(frame)]), colours
        dataset["PixelData"].VR, dataset.file_meta.TransferSyntaxUID = "OB", syntax
    elif syntax == uid.RLELossless:
        dataset.compress(syntax)
    elif syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path, enforce_file_format=True)


def by_pillow(kind, **options):
    return lambda path, image: path.write_bytes(pillow_bytes(image, kind, **options))


def by_encoder(encode, bits, **options):
    return lambda path, image: path.write_bytes(encode(scaled(image, bits), **options))


def tiff(bits, **options):
    return lambda path, image: tifffile.imwrite(path, scaled(image, bits), photometric="rgb", **options)


def dicom(bits, syntax=None, encode=None, colours="RGB", **options):
    def write(path, image):
        samples = scaled(image, bits)
        write_dicom(path, samples, colours, bits, syntax, encode and encode(samples, **options))

    return write


def planar_tiff(path, image):
    tifffile.imwrite(path, scaled(image, 16).transpose(2, 0, 1), photometric="rgb", planarconfig="separate")


def tiff_with_thumbnail(bits):
    def write(path, image):
        with tifffile.TiffWriter(path) as file:
            file.write(image[::2, ::2], photometric="rgb", subfiletype=1)
            file.write(scaled(image, bits), photometric="rgb")

    return write


def ppm(bits):
    def write(path, image):
        header = f"P6 {image.shape[1]} {image.shape[0]} {2**bits - 1}\n"
        path.write_bytes(header.encode() + scaled(image, bits).astype(">u2").tobytes())

    return write


def planar_dicom(path, image):
    write_dicom(path, image, PlanarConfiguration=1, PixelData=image.transpose(2, 0, 1).tobytes())


def palette_dicom(path, image):
    colours, indices = np.unique(image.reshape(-1, 3), axis=0, return_inverse=True)
    tags = {}
    for name, table in zip(("Red", "Green", "Blue"), scaled(colours, 16).T, strict=True):
        tags[f"{name}PaletteColorLookupTableDescriptor"] = [len(table), 0, 16]
        tags[f"{name}PaletteColorLookupTableData"] = table.tobytes()
    write_dicom(path, indices.reshape(image.shape[:2]).astype(np.uint16), "PALETTE COLOR", 16, **tags)


LOSSLESS_JPEG = {"lossless": True, "colorspace": "RGB", "outcolorspace": "RGB"}
COLOUR = {
    "png": by_pillow("PNG"),
    "png with an sRGB profile": by_pillow("PNG", icc_profile=imagecodecs.cms_profile("srgb")),
    "png 16": by_encoder(imagecodecs.png_encode, 16),
    "png 16 with alpha": lambda path, image: path.write_bytes(
        imagecodecs.png_encode(scaled(np.dstack([image, image[..., 0]]), 16))
    ),
    "bmp": by_pillow("BMP"),
    "webp": by_pillow("WEBP", lossless=True),
    "jp2": by_pillow("JPEG2000"),
    "j2k": by_pillow("JPEG2000", no_jp2=True),
    "jp2 12": by_encoder(imagecodecs.jpeg2k_encode, 12, bitspersample=12),
    "jp2 16": by_encoder(imagecodecs.jpeg2k_encode, 16),
    "ppm 10": ppm(10),
    "ppm 16": ppm(16),
    "tiff": by_pillow("TIFF", compression="tiff_lzw"),
    "tiff 12 declared": tiff(12, extratags=[(281, "H", 3, (4095,) * 3)]),
    "tiff 16": tiff(16, compression="lzw"),
    "tiff 16 big-endian BigTIFF": tiff(16, byteorder=">", bigtiff=True),
    "tiff 16 planar": planar_tiff,
    "tiff float": lambda path, image: tifffile.imwrite(path, np.float32(image / 255), photometric="rgb"),
    "tiff after its thumbnail": tiff_with_thumbnail(8),
    "tiff 16 after its thumbnail": tiff_with_thumbnail(16),
    "dicom": dicom(8),
    "dicom implicit": dicom(8, uid.ImplicitVRLittleEndian),
    "dicom deflated": dicom(8, uid.DeflatedExplicitVRLittleEndian),
    "dicom 12": dicom(12),
    "dicom planar": planar_dicom,
    "dicom palette": palette_dicom,
    "dicom RLE 16": dicom(16, uid.RLELossless),
    "dicom lossless JPEG": dicom(8, uid.JPEGLosslessSV1, imagecodecs.jpeg_encode, **LOSSLESS_JPEG),
    "dicom lossless JPEG 12": dicom(
        12, uid.JPEGLossless, imagecodecs.jpeg_encode, bitspersample=12, **LOSSLESS_JPEG
    ),
    "dicom JPEG-LS": dicom(8, uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "dicom JPEG-LS 16": dicom(16, uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "dicom JPEG 2000 12": dicom(
        12, uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode, "YBR_RCT", codecformat="j2k", bitspersample=12
    ),
}
GREY = {
    "png": by_pillow("PNG"),
    "png 16": by_encoder(imagecodecs.png_encode, 16),
    "pgm 16": lambda path, grey: path.write_bytes(cv2.imencode(".pgm", scaled(grey, 16))[1]),
    "jp2 12": by_encoder(imagecodecs.jpeg2k_encode, 12, bitspersample=12),
    "tiff negative": lambda path, grey: tifffile.imwrite(path, 255 - grey, photometric="miniswhite"),
    "tiff 16 negative": lambda path, grey: tifffile.imwrite(
        path, ~scaled(grey, 16), photometric="miniswhite"
    ),
    "tiff 32": lambda path, grey: tifffile.imwrite(path, scaled(grey, 16).astype(np.int32)),
    "dicom 10": dicom(10, colours="MONOCHROME2"),
    "dicom 12 negative": lambda path, grey: write_dicom(path, 4095 - scaled(grey, 12), "MONOCHROME1", 12),
    "dicom lossless JPEG 16": dicom(
        16, uid.JPEGLosslessSV1, imagecodecs.jpeg_encode, "MONOCHROME2", lossless=True, bitspersample=16
    ),
}
