"""Sites whose difficulty lies inside the files: PACS exports and grey values."""

import numpy as np
import pydicom

from sites.writer import TWO, alternating, ramp, reads_as, site


@site
def one_patient_id_for_everybody(write):
    for i, label in alternating():
        write.dicom(f"{label}/{i}.dcm", "id", study=i)
    return reads_as(TWO * 6, patients=12)


@site
def blank_patient_ids(write):
    for i, label in alternating(run=2):
        write.dicom(f"{label}/{i}.dcm", "", study=i // 2)
    return reads_as(TWO * 6, patients=6)


@site
def pacs_disc_of_images(write):
    for i, label in alternating(run=2):
        write.dicom(f"{label}/DICOM/PA{i // 4}/ST0/SE0/IM{i}", f"P{i // 2}")
        write.path(f"{label}/DICOMDIR").write_bytes(bytes(128) + b"DICM")
    return reads_as(TWO * 6, patients=6)


@site
def pacs_disc_with_reports_and_a_viewer(write):
    for label in TWO:
        write.report(f"{label}/DICOM/REPORTS/SR0", "P0")
        write.text(f"{label}/AUTORUN.INF", ["[autorun]"])
        write.text(f"{label}/INDEX.HTM", ["<html></html>"])
    return pacs_disc_of_images(write)


@site
def lookup_table_narrower_than_declared(write):
    for name, bits, values in (("a/12.dcm", 12, ramp(0, 4095)), ("b/16.dcm", 16, ramp(4095, 0))):
        table = pydicom.Dataset()
        table.add_new("LUTDescriptor", "US", [4096, 0, bits])
        table.add_new("LUTData", "OW", np.arange(4096, dtype="<u2").tobytes())
        write.dicom(name, name, values=values.astype("u2"), VOILUTSequence=[table])
    return reads_as("ab", min_contrast={"a/12.dcm": 250, "b/16.dcm": 250})


@site
def ct_with_padding(write):
    values = ramp(-1000, 1000).astype("i2")
    values[:, :3] = -1000
    write.dicom("a/plain.dcm", "P1", values=values, bits=16)
    values[:, :3] = -32768
    write.dicom("a/padded.dcm", "P2", values=values, bits=16, padding=-32768)
    return reads_as("aa", alike=[["a/plain.dcm", "a/padded.dcm"]])


@site
def ct_as_dicom_and_as_png_with_an_offset(write):
    values = ramp(-1000, 400)
    rescale = {"Modality": "CT", "RescaleSlope": 1, "RescaleIntercept": -1024}
    write.dicom("a/slice.dcm", "P1", values=(values + 1024).astype("u2"), **rescale)
    write.image("a/export.png", (values + 32768).astype("u2"))
    return reads_as(
        "aa", alike=[["a/slice.dcm", "a/export.png"]], min_contrast={"a/export.png": 150}
    )


@site
def one_bright_pixel(write):
    values = ramp(0, 2400).astype("u2")
    write.image("a/plain.tif", values)
    values[0, 0] = 4200
    write.image("a/metal.tif", values)
    return reads_as("aa", alike=[["a/plain.tif", "a/metal.tif"]])
