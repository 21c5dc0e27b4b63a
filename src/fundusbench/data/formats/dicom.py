"""Reading a DICOM photograph, and writing a derived one."""

import io
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_color_lut, get_decoder

from fundusbench.data.formats import dicom_codecs
from fundusbench.data.formats.stored import Pixels, Stored, check_pages, check_size
from fundusbench.errors import BenchError

PLAIN = (*uid.UncompressedTransferSyntaxes, uid.RLELossless)  # pydicom decodes these itself

# All that a derived image takes from its original. None of these can hold a name, a date or an identifier.
KEPT = ("Laterality", "ImageLaterality", "PixelSpacing", "BurnedInAnnotation", "LossyImageCompression")
# The standard wants these in every file, and allows them to be empty.
EMPTY = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "PatientOrientation"),
    *("StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
    *("SeriesNumber", "InstanceNumber"),
)


def read_dicom(path: Path) -> Stored:
    """The stored values at their declared depth. A viewer's window is no part of the photograph."""
    dataset = pydicom.dcmread(path, defer_size="1 MB")
    syntax = dataset.file_meta.TransferSyntaxUID
    _check_header(dataset, syntax)
    plugin = dicom_codecs.NAME if syntax in dicom_codecs.SYNTAXES else ""
    samples, found = get_decoder(syntax).as_array(dataset, decoding_plugin=plugin)
    check_pages([(dataset.Columns, dataset.Rows)] * int(found["number_of_frames"]))  # more than it declared

    white, colours = 2 ** int(found["bits_stored"]) - 1, found["photometric_interpretation"]
    if colours == "PALETTE COLOR":
        samples = apply_color_lut(samples, dataset)[..., :3]
        white = 2 ** dataset.RedPaletteColorLookupTableDescriptor[2] - 1
    elif colours == "MONOCHROME1":
        samples = white - samples
    elif colours not in ("MONOCHROME2", "RGB"):
        raise BenchError(f"DICOM in the colour space {colours} cannot be read: export it as RGB")
    return Stored(np.atleast_3d(samples), white, dataset.get("ICCProfile"))


def _check_header(dataset: pydicom.Dataset, syntax: uid.UID) -> None:
    if "PixelData" not in dataset:
        kind = dataset.file_meta.MediaStorageSOPClassUID.name
        raise BenchError(f"this DICOM file ({kind}) holds no picture, or is cut off")
    if syntax not in (*PLAIN, *dicom_codecs.SYNTAXES):
        raise BenchError(f"DICOM compressed as {syntax.name} cannot be read: export it uncompressed")
    check_size(dataset.Columns, dataset.Rows)
    if (frames := int(dataset.get("NumberOfFrames") or 1)) > 1:
        size = f"{dataset.Columns}×{dataset.Rows}"
        raise BenchError(f"holds {frames:,} frames of {size}: save each photograph as a file of one frame")
    if dataset.PixelRepresentation or dataset.BitsStored > 16:
        raise BenchError("holds signed values or more than 16 bits, which no DICOM photograph does")
    deep_ybr = dataset.BitsStored > 8 and dataset.PhotometricInterpretation.startswith("YBR_FULL")
    if deep_ybr and syntax not in dicom_codecs.LOSSY_JPEG:
        raise BenchError("DICOM in YBR of more than 8 bits cannot be read: export it as RGB")


def derived_dicom(pixels: Pixels, original: Path | None) -> bytes:
    """A secondary capture in a study of its own. It is built from nothing, so no tag can slip through."""
    dataset = pydicom.Dataset()
    for name in EMPTY:
        setattr(dataset, name, None)
    if original:
        kept = pydicom.dcmread(original, stop_before_pixels=True, specific_tags=list(KEPT))
        for name in KEPT:
            if name in kept:
                dataset.add(kept[name])
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    for name in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"):
        setattr(dataset, name, uid.generate_uid(prefix=None))
    dataset.Modality, dataset.ConversionType = "OT", "WSD"  # other; made at a workstation
    dataset.ImageType = ["DERIVED", "SECONDARY"]
    dataset.SeriesDescription = dataset.DerivationDescription = "Enhanced by fundusbench. Not for diagnosis."
    grey = (pixels == pixels[..., :1]).all()
    samples, colours = (pixels[..., 0], "MONOCHROME2") if grey else (pixels, "RGB")
    dataset.set_pixel_data(samples, colours, 8 * pixels.itemsize, generate_instance_uid=False)
    dataset.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()
