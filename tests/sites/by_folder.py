"""Sites whose classes are folders."""

import shutil

import numpy as np

from sites.writer import TWO, alternating, must_tell, noise, reads_as, site


def fill(write, name_of, count=12, classes=TWO, run=1):
    """Returns the labels."""
    for i, label in alternating(count, classes, run):
        write.image(name_of(i, label))
    return [label for _, label in alternating(count, classes, run)]


def side(i, test="test"):
    return "train" if i < 8 else test


@site
def zip_from_a_mac(write):
    for name in ("train/benign/.DS_Store", "__MACOSX/train/benign/._0.jpeg", "README.txt"):
        write.text(name, ["clutter"])
    labels = fill(write, lambda i, c: f"{side(i, 'valid' if i < 10 else 'test')}/{c}/{i}.jpeg")
    return reads_as(labels, held_out=4)


@site
def wrapper_folder(write):
    return reads_as(fill(write, lambda i, c: f"images/{c}/{i}.jpg"))


@site
def masks_beside_images(write):
    for i, label in alternating():
        write.mask(f"{label}/{label} ({i})_mask.png")
    write.mask("benign/benign (0)_mask_1.png")
    return reads_as(fill(write, lambda i, c: f"{c}/{c} ({i}).png"))


@site
def patient_above_class(write):
    return reads_as(fill(write, lambda i, c: f"Patient_{i // 4:02}/{c}/{i}.png"), patients=3)


@site
def patient_below_class(write):
    labels = fill(write, lambda i, c: f"{c}/patient_{i // 2:02}/{i % 2:06}.png", run=2)
    return reads_as(labels, patients=6)


@site
def flat_validation_folder(write):
    labels = fill(write, lambda i, c: f"train/{c}/images/{i}.jpeg", 8)
    rows = [[f"val_{i}.jpeg", label] for i, label in alternating(4)]
    fill(write, lambda i, c: f"val/images/val_{i}.jpeg", 4)
    write.table("val/val_annotations.txt", None, rows, "\t")
    return reads_as(labels + [*TWO * 2], held_out=4)


@site
def one_image_in_two_classes(write):
    fill(write, lambda i, c: f"{c}/{i}.png")
    shutil.copy(write.path("benign/0.png"), write.path("malignant/copy.png"))
    return must_tell("benign/0.png", "malignant/copy.png", "two classes")


@site
def unrelated_windows_table(write):
    write.table("scanners.csv", "Gerät,Anzahl", [["Gerät A", 3], ["Gerät B", 9]], ";", "cp1252")
    return reads_as(fill(write, lambda i, c: f"{c}/{i}.png"))


@site
def medmnist_archive(write):
    arrays = {}
    for part, count in (("train", 8), ("val", 2), ("test", 2)):
        arrays[f"{part}_images"] = noise(part, shape=(count, 28, 28)).astype("u1")
        arrays[f"{part}_labels"] = np.arange(count, dtype="u1").reshape(-1, 1) % 2
    np.savez_compressed(write.path("toymnist.npz"), **arrays)
    return reads_as("01" * 6, held_out=4)


@site
def idc_numbered_patients_above_numbered_classes(write):
    def name(i, label):
        return f"{8863 + i // 4}/{label}/{8863 + i // 4}_idx5_x{i}01_y51_class{label}.png"

    return reads_as(fill(write, name, classes="01"), patients=3)


@site
def covid_radiography_images_and_masks_in_each_class(write):
    classes = ("COVID", "Normal")
    for i, label in alternating(classes=classes):
        write.mask(f"Radiography_Dataset/{label}/masks/{label}-{i}.png")
    for label in classes:
        rows = [
            [f"{c.upper()}-{i}", "PNG", "256*256", "http://x"] for i, c in alternating(12, classes)
        ]
        own = [row for row in rows if row[0].startswith(label.upper())]
        write.workbook(
            f"Radiography_Dataset/{label}.metadata.xlsx", a=["FILE NAME,FORMAT,SIZE,URL", *own]
        )
    name = "Radiography_Dataset/{1}/images/{1}-{0}.png"
    return reads_as(fill(write, name.format, classes=classes))


@site
def oct_patient_in_the_file_name(write):
    def name(i, label):
        return f"OCT2017/{side(i)}/{label}/{label}-{101600 + i // 2}-{i % 2 + 1}.jpeg"

    return reads_as(fill(write, name, classes=("CNV", "DME"), run=2), patients=6, held_out=4)


@site
def leukaemia_folds_of_classes(write):
    name = "training_data/fold_{2}/{1}/UID_{0}_1_1_{1}.bmp"
    labels = fill(write, lambda i, c: name.format(i, c, i // 4), classes=("all", "hem"))
    return reads_as(labels)


@site
def folds_that_each_repeat_every_image(write):
    for fold in range(3):
        for i, label in alternating():
            part = "test" if i // 4 == fold else "train"
            write.image(f"fold{fold}/{part}/{label}/{i}.png", noise(str(i)).astype("u1"))
    return must_tell("fold0", "Choose one")


@site
def breakhis_classes_subtypes_patients_and_magnifications(write):
    def name(i, label):
        subtype = f"{label}_{'xy'[i // 2 % 2]}type"
        return f"breast/{label}/SOB/{subtype}/SOB_B_14-225{i // 2}{label[0]}/{40 + i}X/{i}.png"

    fill(write, name)
    return must_tell("benign", "benign_xtype")


@site
def organs_above_classes(write):
    classes = ("colon_aca", "colon_n", "lung_aca", "lung_n")
    fill(write, lambda i, c: f"{c.split('_')[0]}_image_sets/{c}/{i}.jpeg", classes=classes)
    return must_tell("colon_image_sets", "colon_aca")


@site
def kather_numbered_class_names(write):
    classes = ("01_TUMOR", "02_STROMA", "03_COMPLEX")
    name = "Kather_texture_2016_image_tiles_5000/{1}/1A{0}_CRC-Prim-HE-07.tif_Row_{0}_Col_1.tif"
    return reads_as(fill(write, name.format, classes=classes))


@site
def herlev_masks_with_an_odd_ending(write):
    for i, label in alternating():
        write.mask(f"{label}/1488{i:02}-001-d.bmp")
    fill(write, lambda i, c: f"{c}/1488{i:02}-001.BMP")
    return must_tell("-d.bmp")


@site
def whole_images_and_their_crops(write):
    fill(write, lambda i, c: f"im_{c}/im_{c}/{i:03}.bmp")
    fill(write, lambda i, c: f"im_{c}/im_{c}/CROPPED/{i:03}_01.bmp")
    return must_tell("CROPPED")


@site
def malaria_unpacked_twice(write):
    classes = ("Parasitized", "Uninfected")
    fill(write, lambda i, c: f"cell_images/{c}/C{i}_cell.png", classes=classes)
    shutil.copytree(write.path("cell_images"), write.path("twice"))
    write.path("twice").rename(write.path("cell_images/cell_images"))
    return must_tell("different depths")


@site
def challenge_with_unlabelled_test_images(write):
    fill(write, lambda i, c: f"test/{i}.jpg", 4)
    write.table("sample_submission.csv", "id,label", [[i, 0] for i in range(4)])
    classes = ("Type_1", "Type_2", "Type_3")
    return reads_as(fill(write, lambda i, c: f"train/train/{c}/{i}.jpg", classes=classes))


@site
def class_only_in_the_file_name(write):
    fill(write, lambda i, c: f"CXR_png/CHNCXR_{i:04}_{c}.png", classes="01")
    return must_tell("{label}")


@site
def lists_of_each_side_beside_class_folders(write):
    names = [f"{label}/{i}" for i, label in alternating()]
    write.text("meta/train.txt", names[:8])
    write.text("meta/test.txt", names[8:])
    write.text("meta/classes.txt", TWO)
    return reads_as(fill(write, lambda i, c: f"images/{c}/{i}.jpg"), held_out=4)


@site
def copies_across_the_given_split(write):
    labels = fill(write, lambda i, c: f"{side(i, 'Testing')}/{c}/{i}.jpg")
    shutil.copy(write.path("train/benign/0.jpg"), write.path("Testing/benign/again.jpg"))
    return reads_as([*labels, "benign"], held_out=4, patients=12)


@site
def a_class_called_mask(write):
    return reads_as(fill(write, lambda i, c: f"{c}/{i // 2}.png", classes=("mask", "no_mask")))


@site
def patients_by_name_below_classes(write):
    people = ("Meier", "Okafor", "Tanaka", "Silva", "Novak", "Haddad")
    fill(write, lambda i, c: f"{c}/{people[i // 2]}/{i}.png", run=2)
    return must_tell("benign", "Meier")


@site
def only_patient_folders(write):
    fill(write, lambda i, c: f"TCGA_CS_49{i // 3:02}_1996/TCGA_{i}.tif")
    return must_tell("patients")


@site
def images_and_masks_side_by_side_above_classes(write):
    for i, label in alternating():
        write.mask(f"GT/{label}/{i}.png")
    return reads_as(fill(write, lambda i, c: f"Images/{c}/{i}.png"))


@site
def side_and_class_in_one_name(write):
    fill(write, lambda i, c: f"{side(i)}_{c}/{i}.png")
    return must_tell("train_benign")


@site
def one_named_folder_of_images(write):
    fill(write, lambda i, c: f"Fundus2019/{i}.png")
    return must_tell("Fundus2019")


@site
def patient_numbers_in_some_file_names(write):
    def name(i, label):
        return f"{label}/{f'person{i // 4}_virus_{i}' if label == 'malignant' else f'IM{i}'}.jpeg"

    return reads_as(fill(write, name), patients=6 + 3)


@site
def sequences_below_classes(write):
    return reads_as(fill(write, lambda i, c: f"{c}/T{i // 2 % 2 + 1}/{i}.png"), patients=12)


@site
def hospitals_above_classes(write):
    return reads_as(fill(write, lambda i, c: f"Hospital {'AB'[i // 6]}/{c}/{i}.png"))


@site
def short_numbers_that_repeat_in_each_class(write):
    fill(write, lambda i, c: f"{c}/{i // 4}/{i}.png")
    return must_tell("may be patients")


@site
def a_class_again_inside_another_folder(write):
    write.image("second_round/benign/0.png")
    fill(write, lambda i, c: f"{c}/{i}.png")
    return must_tell("'second_round' or 'benign'")


@site
def dicom_folders_named_after_people(write):
    for i, person in alternating(classes=("Meier", "Okafor", "Tanaka")):
        write.dicom(f"{person}/IM{i}", person)
    return must_tell("one patient")


@site
def knees_left_and_right(write):
    def name(i, label):
        return f"{side(i)}/{label}/900{i // 2:04}{'LR'[i % 2]}.png"

    return reads_as(fill(write, name, classes="012", run=2), patients=6, held_out=4)


@site
def patient_in_the_middle_of_the_name(write):
    labels = fill(write, lambda i, c: f"{c}/OAS1_{i // 3:04}_MR1_mpr-1_{100 + i}.jpg", run=3)
    return reads_as(labels, patients=4)


@site
def frames_of_videos(write):
    labels = fill(write, lambda i, c: f"{c}/Atlas{i // 3}.mp4_frame{i % 3}.jpg", run=3)
    return reads_as(labels, patients=4)


@site
def masks_that_only_their_pixels_give_away(write):
    for i, label in alternating():
        write.mask(f"{label}/lung/{i}.png")
    fill(write, lambda i, c: f"{c}/images/{i}.png")
    return must_tell("may be masks", "benign/lung/0.png")


@site
def short_codes_as_the_only_folders(write):
    fill(write, lambda i, c: f"A{i // 3}/{i}.png")
    return must_tell("'A0'", "patients")


@site
def numbered_classes_with_a_table_of_their_names(write):
    write.table("classes.csv", "id,name", enumerate(("none", "mild", "severe")))
    return reads_as(fill(write, lambda i, c: f"{c}/x{i}.png", classes="012"), patients=12)


@site
def archive_in_a_wrapper_with_patient_ids(write):
    pixels, numbers = noise("a", shape=(12, 8, 8)).astype("u1"), np.arange(12)
    np.savez(write.path("data/a.npz"), images=pixels, labels=numbers % 2, patient_ids=numbers // 3)
    return reads_as("01" * 6, patients=4)


@site
def archive_with_a_split_of_its_own_kind(write):
    pixels, numbers = noise("a", shape=(12, 8, 8)).astype("u1"), np.arange(12)
    np.savez(write.path("a.npz"), images=pixels, labels=numbers % 2, test_index=numbers[8:])
    return must_tell("test_index")


@site
def malaria_cells_whose_names_begin_with_the_slide(write):
    def name(i, label):
        kind = "_original" if i < 4 else ""
        return f"{label}/C3{i // 4}P{i // 4}thinF{kind}_IMG_14410{i // 2}_cell_{i}.png"

    return reads_as(fill(write, name), patients=3)


@site
def augmented_copies_among_the_originals(write):
    for start in ("", "flip_", "rot90_"):
        fill(write, lambda i, c, start=start: f"{c}/{start}lesion{i}.jpg", 6)
    return must_tell("'flip', 'rot'", "altered copies")
