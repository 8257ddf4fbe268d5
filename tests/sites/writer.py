import csv
import zlib
from collections import Counter

import numpy as np
import openpyxl
import pydicom
from PIL import Image
from pydicom import uid

SITES = {}
TWO = ("benign", "malignant")


def site(write):
    """`write` fills a folder and returns `reads_as(...)` or `must_tell(...)`."""
    SITES[write.__name__] = write
    return write


def reads_as(labels, **more):
    counts = Counter(map(str, labels))
    return {"images": counts.total(), "classes": dict(counts), **more}


def must_tell(*words):
    return {"tell": words}


def alternating(count=12, classes=TWO, run=1):
    """Numbered labels that change every `run` images."""
    return [(i, classes[i // run % len(classes)]) for i in range(count)]


def noise(name, top=256, shape=(16, 16)):
    return np.random.default_rng(zlib.crc32(name.encode())).integers(0, top, shape)


def ramp(low, high):
    return np.linspace(low, high, 32 * 32).reshape(32, 32).round()


class Writer:
    def __init__(self, folder):
        self.folder = folder

    def path(self, name):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def image(self, name, values=None):
        values = noise(name).astype("u1") if values is None else values
        Image.fromarray(values).save(self.path(name))
        return name

    def mask(self, name):
        return self.image(name, (noise(name, 2) * 255).astype("u1"))

    def text(self, name, lines):
        self.path(name).write_text("".join(f"{line}\n" for line in lines))

    def table(self, name, header, rows, delimiter=",", encoding="utf-8"):
        rows = [header.split(","), *rows] if header else rows
        with self.path(name).open("w", newline="", encoding=encoding) as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)

    def workbook(self, name, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row.split(",") if isinstance(row, str) else row)
        book.save(self.path(name))

    def dicom(self, name, patient, study=None, values=None, bits=12, **tags):
        data = self._dataset(name, uid.SecondaryCaptureImageStorage, patient)
        values = noise(name, 4096).astype("u2") if values is None else values
        data.set_pixel_data(values, "MONOCHROME2", bits)
        if study is not None:
            data.StudyInstanceUID = f"1.2.3.{study}"
        if "padding" in tags:
            data.add_new("PixelPaddingValue", "SS", tags.pop("padding"))
        data.update(tags)
        data.save_as(self.path(name), enforce_file_format=True)
        return name

    def report(self, name, patient):
        data = self._dataset(name, uid.BasicTextSRStorage, patient)
        data.save_as(self.path(name), enforce_file_format=True)

    def _dataset(self, name, kind, patient):
        data = pydicom.Dataset()
        data.file_meta = pydicom.FileMetaDataset()
        data.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        data.SOPClassUID, data.PatientID = kind, patient
        data.SOPInstanceUID = uid.generate_uid(entropy_srcs=[name])
        return data
