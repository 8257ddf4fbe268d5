"""Sites whose classes, patients or split are in tables."""

import json

from sites.writer import TWO, alternating, must_tell, reads_as, site

LABELS = TWO * 6


def rows_of(row, count=12, classes=TWO, run=1):
    return [row(i, label) for i, label in alternating(count, classes, run)]


def images(write, name_of, count=12):
    for i in range(count):
        write.image(name_of(i))


@site
def ham10000(write):
    images(write, lambda i: f"images_part_{1 + i % 2}/SKIN_{i:04}.jpg")
    rows = rows_of(lambda i, c: [f"LES_{i // 2:03}", f"SKIN_{i:04}", c, "histo", 50.0], run=2)
    write.table("skin_metadata.csv", "lesion_id,image_id,dx,dx_type,age", rows)
    for side in (8, 28):
        header = ",".join(f"pixel{n:04}" for n in range(side * side)) + ",label"
        write.table(f"hmnist_{side}.csv", header, [[i] * side * side + [i % 2] for i in range(12)])
    return reads_as(LABELS, patients=6)


@site
def isic_one_column_for_each_class(write):
    images(write, "Training_Input/SKIN_{:04}.jpg".format)
    rows = [[f"SKIN_{i:04}", float(i < 4), float(i >= 4)] for i in range(12)]
    write.table("Training_GroundTruth.csv", "image,MEL,NV", rows)
    return reads_as(["MEL"] * 4 + ["NV"] * 8)


@site
def nih_with_one_finding_an_image(write):
    names, classes = (
        [f"{900 + i // 2:08}_{i % 2:03}.png" for i in range(12)],
        ("No Finding", "Mass"),
    )
    images(write, lambda i: f"images_00{1 + i // 6}/images/{names[i]}")
    rows = rows_of(lambda i, c: [names[i], c, i % 2, 900 + i // 2], classes=classes, run=3)
    write.table("Data_Entry.csv", "Image Index,Finding Labels,Follow-up #,Patient ID", rows)
    return reads_as(classes * 6, patients=6)


@site
def findings_joined_by_bars(write):
    classes = ("Mass", "Edema", "Mass|Edema")
    rows = rows_of(lambda i, c: [write.image(f"images/{i}.png"), c], classes=classes)
    write.table("labels.csv", "file,label", rows)
    return must_tell("several labels", "4 rows")


@site
def chexpert(write):
    for side, patients in (("train", range(4)), ("valid", range(4, 6))):
        names = [f"{side}/patient{p:05}/study1/view{v}.jpg" for p in patients for v in (1, 2)]
        rows = [
            [f"Chest-v1/{write.image(name)}", 40, ("1.0", "", "-1.0")[i % 3], "1.0"]
            for i, name in enumerate(names)
        ]
        write.table(f"{side}.csv", "Path,Age,Edema,Support Devices", rows)
    return must_tell("Edema", "Support Devices")


@site
def excel_labels(write):
    rows = rows_of(lambda i, c: [write.image(f"scans/{i}.png"), c, f"P{i // 2}"])
    write.workbook("labels.xlsx", Sheet=["file,label,patient", *rows])
    return reads_as(LABELS, patients=6)


@site
def ids_without_extension(write):
    images(write, "case{}.jpg".format)
    write.table("labels.csv", "image,label", rows_of(lambda i, c: [f"case{i}", c]))
    return reads_as(LABELS)


@site
def one_table_for_each_side(write):
    rows = rows_of(lambda i, c: [write.image(f"images/{i}.png"), c])
    write.table("train.csv", "file,label", rows[:8])
    write.table("test.csv", "file,label", rows[8:])
    return reads_as(LABELS, held_out=4)


@site
def lesion_column(write):
    rows = rows_of(lambda i, c: [write.image(f"images/{i}.jpg"), c, f"LES_{i // 3}"], run=3)
    write.table("labels.csv", "file,label,lesion_id", rows)
    return reads_as(LABELS, patients=4)


@site
def a_table_in_each_side(write):
    for side, count in (("train", 8), ("test", 4)):
        images(write, f"{side}/{{}}.png".format, count)
        rows = rows_of(lambda i, c: [f"{i}.png", c], count)
        write.table(f"{side}/metadata.csv", "file_name,label", rows)
    return reads_as(LABELS, held_out=4)


@site
def medmnist_export_without_a_header(write):
    images(write, lambda i: f"toymnist/img{i}_{i % 2}.png")
    rows = [["TRAIN" if i < 8 else "TEST", f"img{i}_{i % 2}.png", i % 2] for i in range(12)]
    write.table("toymnist.csv", None, rows)
    return reads_as("01" * 6, held_out=4)


@site
def unclosed_quotation(write):
    rows = rows_of(lambda i, c: f"{write.image(f'images/{i}.png')},{c},fine")
    rows[7] = rows[7].replace("fine", '"blurred')
    write.text("labels.csv", ["file,label,note", *rows])
    return must_tell("line 9", "quotation")


@site
def workbook_of_cases_beside_class_folders(write):
    rows = rows_of(lambda i, c: [write.image(f"{c}/{i}.png"), c, f"C{i // 3}"], run=3)
    write.workbook("manifest.xlsx", Sheet=["file,label,case_id", *rows])
    return reads_as(LABELS, patients=4)


@site
def aptos_with_a_test_table_that_has_no_labels(write):
    images(write, "train_images/00c{:x}f34d.png".format)
    images(write, "test_images/0e5{:x}cfc8.png".format, 4)
    write.table("train.csv", "id_code,diagnosis", [[f"00c{i:x}f34d", i % 3] for i in range(12)])
    write.table("test.csv", "id_code", [[f"0e5{i:x}cfc8"] for i in range(4)])
    return reads_as("012" * 4)


@site
def eyepacs_left_and_right(write):
    names = [f"{10 + i // 2}_{('left', 'right')[i % 2]}" for i in range(12)]
    images(write, lambda i: f"train/{names[i]}.jpeg")
    write.table("trainLabels.csv", "image,level", [[n, i // 4] for i, n in enumerate(names)])
    return reads_as("012" * 4, patients=6)


@site
def isic_2020_three_label_columns(write):
    images(write, "jpeg/train/ISIC_{:07}.jpg".format)
    diagnoses = ("nevus", "melanoma", "unknown", "melanoma")
    rows = rows_of(
        lambda i, c: [f"ISIC_{i:07}", f"IP_{i // 2}", "male", diagnoses[i % 4], c, i % 2]
    )
    write.table("train.csv", "image_name,patient_id,sex,diagnosis,benign_malignant,target", rows)
    return must_tell("diagnosis", "benign_malignant")


@site
def pad_ufes_many_clinical_columns(write):
    def row(i, label):
        name = f"PAT_{i // 4}_{i // 2}_{i}.png"
        write.image(f"imgs_part_{i % 3 + 1}/imgs_part_{i % 3 + 1}/{name}")
        return [f"PAT_{i // 4}", i // 2, i % 3 == 0, i < 5, "ARM", label, name, i % 5 == 0]

    header = "patient_id,lesion_id,smoke,drink,region,diagnostic,img_id,biopsed"
    write.table("metadata.csv", header, rows_of(row, run=2))
    return reads_as(LABELS, patients=3)


@site
def rsna_pneumonia_one_row_for_each_box(write):
    rows = []
    for i in range(12):
        write.dicom(f"stage_2_train_images/0004cf{i:02}-14fd.dcm", f"0004cf{i:02}-14fd")
        box = [264.0 + i, 152.0, 213.0, 379.0] if i % 2 else [""] * 4
        rows += [[f"0004cf{i:02}-14fd", *box, i % 2]] * (1 + i % 2)
    write.table("stage_2_train_labels.csv", "patientId,x,y,width,height,Target", rows)
    return reads_as("01" * 6, patients=12)


@site
def mura_labels_by_study_folder(write):
    for side, patients in (("train", range(4)), ("valid", range(4, 6))):
        studies = [
            (f"{side}/XR_{('HAND', 'ELBOW')[p // 2 % 2]}/patient{p:05}/study1_{word}/", p % 2)
            for p in patients
            for word in [("negative", "positive")[p % 2]]
        ]
        names = [write.image(f"{study}image{n}.png") for study, _ in studies for n in (1, 2)]
        write.text(f"{side}_image_paths.csv", [f"MURA-v1.1/{name}" for name in names])
        write.text(f"{side}_labeled_studies.csv", [f"MURA-v1.1/{s},{c}" for s, c in studies])
    return reads_as("01" * 6, patients=6, held_out=4)


@site
def one_row_for_each_patient_folder(write):
    images(write, lambda i: f"train/{i // 3:05}/FLAIR/Image-{i % 3}.png")
    write.table("train_labels.csv", "BraTS21ID,MGMT_value", [[p, p % 2] for p in range(4)])
    return reads_as("01" * 6, patients=4)


@site
def covidx_space_separated_without_a_header(write):
    for side, numbers in (("train", range(8)), ("test", range(8, 12))):
        lines = [f"{100 + i // 2} cxr-{i}a.png {TWO[i // 2 % 2]} rsna" for i in numbers]
        for i in numbers:
            write.image(f"{side}/cxr-{i}a.png")
        write.text(f"{side}.txt", lines)
    return must_tell("column 1", "column 3")


@site
def idrid_two_gradings(write):
    images(write, "1. Original Images/a. Training Set/IDRiD_{:03}.jpg".format)
    rows = [[f"IDRiD_{i:03}", i % 4, i % 3, "", ""] for i in range(12)]
    header = "Image name,Retinopathy grade,Risk of macular edema ,,"
    write.table("2. Groundtruths/a. IDRiD_Disease Grading_Training Labels.csv", header, rows)
    return must_tell("Retinopathy grade", "Risk of macular edema")


@site
def odir_two_eyes_in_a_row(write):
    images(write, lambda i: f"Training Images/{i // 2}_{('left', 'right')[i % 2]}.jpg")
    rows = [[p, 60, f"{p}_left.jpg", f"{p}_right.jpg", p % 2, 1 - p % 2] for p in range(6)]
    write.workbook("data.xlsx", Sheet1=["ID,Patient Age,Left-Fundus,Right-Fundus,N,D", *rows])
    return must_tell("Left-Fundus", "Right-Fundus")


@site
def nih_with_lists_of_each_side(write):
    expected = nih_with_one_finding_an_image(write)
    names = [f"{900 + i // 2:08}_{i % 2:03}.png" for i in range(12)]
    write.text("train_val_list.txt", names[:8])
    write.text("test_list.txt", names[8:])
    return expected | {"held_out": 4}


@site
def mhist_partition_and_votes(write):
    images(write, lambda i: f"images/MHIST_a{'abcdefghijkl'[i]}.png")
    rows = rows_of(
        lambda i, c: [f"MHIST_a{'abcdefghijkl'[i]}.png", c, i % 7, "train" if i < 8 else "test"]
    )
    header = (
        "Image Name,Majority Vote Label,Number of Annotators who Selected SSA (Out of 7),Partition"
    )
    write.table("annotations.csv", header, rows)
    return reads_as(LABELS, held_out=4)


@site
def fetal_planes_semicolons_and_a_train_flag(write):
    images(write, lambda i: f"Images/Patient{i // 2:05}_Plane1_{i % 2}_of_2.png")
    rows = rows_of(
        lambda i, c: [f"Patient{i // 2:05}_Plane1_{i % 2}_of_2", i // 2, c, "Aloka", int(i < 8)]
    )
    write.table(
        "FETAL_PLANES_DB_data.csv", "Image_name,Patient_num,Plane,US_Machine,Train ", rows, ";"
    )
    return reads_as(LABELS, patients=6, held_out=4)


@site
def pandas_index_folds_and_decimal_labels(write):
    images(write, "img/{}.png".format)
    rows = [[i, f"/content/drive/img/{11 - i}.png", float(i < 4), i % 3] for i in range(12)]
    write.table("folds.csv", ",filepath,target,kfold", rows)
    return reads_as("1111" + "0" * 8)


@site
def mammograms_under_patient_and_image_ids(write):
    images(write, lambda i: f"train_images/{10006 + i // 4}/{462822 + i}.png")
    rows = [
        [2, 10006 + i // 4, 462822 + i, "LR"[i % 2], "CC", 61, i // 8, i % 3 // 2]
        for i in range(12)
    ]
    write.table("train.csv", "site_id,patient_id,image_id,laterality,view,age,cancer,biopsy", rows)
    return must_tell("cancer", "biopsy")


@site
def workbook_with_a_title_and_a_sheet_for_each_side(write):
    images(write, "photos/{:03}.jpg".format)
    rows, top = (
        rows_of(lambda i, c: [i + 0.0, c]),
        [["Wound study 2021"], [], "Photo No.,Diagnosis"],
    )
    write.workbook("study.xlsx", Notes=[["Ask Ann"]], Train=top + rows[:8], Test=top + rows[8:])
    return reads_as(LABELS, held_out=4)


@site
def image_and_mask_columns(write):
    rows = rows_of(
        lambda i, c: [write.image(f"img/{i}.png"), write.mask(f"seg/{i}.png"), c, i // 3]
    )
    write.table("index.csv", "image_path,mask_path,pathology,subject", rows)
    return reads_as(LABELS, patients=4)


@site
def table_that_contradicts_the_class_folders(write):
    rows = rows_of(lambda i, c: [write.image(f"{c}/{i}.png").split("/")[1], TWO[i % 2 and i != 5]])
    write.table("reviewed.csv", "filename,diagnosis", rows)
    return must_tell("diagnosis", "folders")


@site
def table_cut_short(write):
    images(write, "images/scan{}.png".format)
    write.table("grades.csv", "id,grade", rows_of(lambda i, c: [f"scan{i}", c], 7))
    return must_tell("no row names it")


@site
def bone_age_is_no_class(write):
    images(write, lambda i: f"boneage-training-dataset/{1377 + i}.png")
    write.table("train.csv", "id,boneage,male", [[1377 + i, 90 + 7 * i, i < 5] for i in range(12)])
    return must_tell("label column")


@site
def protein_atlas_labels_joined_by_spaces(write):
    images(write, "train/{:04}-bbc3.png".format)
    rows = rows_of(lambda i, c: [f"{i:04}-bbc3", c], classes=("0", "16", "16 0"))
    write.table("train.csv", "Id,Target", rows)
    return must_tell("several labels")


@site
def roboflow_classes_in_each_side(write):
    for side, count in (("train", 8), ("valid", 2), ("test", 2)):
        images(write, f"{side}/{side}{{}}_jpg.rf.3fa9.jpg".format, count)
        rows = [f"{side}{i}_jpg.rf.3fa9.jpg, {i % 2}, {1 - i % 2}" for i in range(count)]
        write.text(f"{side}/_classes.csv", ["filename, benign, malignant", *rows])
    return reads_as(LABELS, held_out=4)


@site
def labels_by_patient_and_images_named_after_them(write):
    images(write, lambda i: f"fundus/RET{i // 2:03}_{('OD', 'OS')[i % 2]}.jpg")
    rows = rows_of(lambda p, c: [f"RET{p:03}", 50 + p, c], 6)
    write.table("patients.csv", "Patient ID,Age,Diagnosis", rows)
    return reads_as(LABELS, patients=6)


@site
def hyperkvasir_table_repeats_nested_folders(write):
    classes = ("polyps", "cecum", "ulcer", "pylorus")

    def row(i, label):
        organ = ("lower-gi-tract", "upper-gi-tract")[i % 4 // 2]
        write.image(f"labeled-images/{organ}/{label}/a{i}f-4c.jpg")
        return [f"a{i}f-4c", organ, label]

    write.table(
        "labeled-images/image-labels.csv", "Video file,Organ,Finding", rows_of(row, 12, classes)
    )
    return reads_as(classes * 3)


@site
def json_lines(write):
    records = rows_of(
        lambda i, c: {"file_name": write.image(f"{i}.png"), "label": c, "case": i // 3}
    )
    write.text("metadata.jsonl", map(json.dumps, records))
    return reads_as(LABELS, patients=4)


@site
def a_split_in_nested_json(write):
    names = rows_of(lambda i, c: write.image(f"{c}/{i}.png"))
    write.text("split.json", [json.dumps({"train": names[:8], "test": names[8:]})])
    return must_tell("split.json")


@site
def tiny_imagenet_with_coded_classes_and_boxes(write):
    classes, rows = ("n01443537", "n01629819", "n01641577"), []
    for i, label in alternating(12, classes):
        write.image(f"train/{label}/images/{label}_{i}.JPEG")
        write.image(f"val/images/val_{i}.JPEG")
        rows.append([f"val_{i}.JPEG", label, i % 2, 0, 63, 60 + i % 3])
    for label in classes:
        own = [
            [f"{c}_{i}.JPEG", i % 2, 0, 63, 63] for i, c in alternating(12, classes) if c == label
        ]
        write.table(f"train/{label}/{label}_boxes.txt", None, own, "\t")
    write.table("val/val_annotations.txt", None, rows, "\t")
    write.text("wnids.txt", classes)
    return reads_as(classes * 8, held_out=12, patients=24)


@site
def uncertain_labels(write):
    images(write, "x{}.png".format)
    write.table("edema.csv", "Path,Edema", [[f"x{i}.png", i % 3 - 1.0] for i in range(12)])
    return must_tell("'-1'", "leave-out-labels")


@site
def columns_for_each_class_as_numpy_writes_them(write):
    rows = [[write.image(f"x{i}.png"), f"{i % 2:e}", f"{1 - i % 2:e}"] for i in range(12)]
    write.table("truth.tsv", "image,benign,malignant", rows, "\t")
    return reads_as(LABELS)


@site
def a_spreadsheet_error_among_the_labels(write):
    rows = [[write.image(f"x{i}.png"), "#DIV/0!" if i == 3 else i % 2] for i in range(12)]
    write.table("labels.csv", "file,label", rows)
    return must_tell("line 5", "without a label")


@site
def german_headers(write):
    rows = rows_of(lambda i, c: [write.image(f"Bilder/{i}.png"), i // 3, c, "wm"[i % 2]], run=3)
    write.table("Befunde.csv", "Datei,Patientennummer,Befund,Geschlecht", rows, ";")
    return reads_as(LABELS, patients=4)


@site
def diagnoses_in_a_second_table_by_patient(write):
    images(write, "img/a{}.png".format)
    write.table("images.csv", "image,patient_id", [[f"a{i}", f"P{i // 3}"] for i in range(12)])
    write.table("clinical.csv", "patient_id,diagnosis", rows_of(lambda p, c: [f"P{p}", c], 4))
    return reads_as(LABELS, patients=4)


@site
def isic_with_lesions_in_a_second_table(write):
    images(write, "Input/ISIC_{:07}.jpg".format)
    truth = [[f"ISIC_{i:07}", i % 2, 1 - i % 2, 0] for i in range(12)]
    facts = [[f"ISIC_{i:07}", "torso", f"HAM_{i % 4:04}" if i < 8 else ""] for i in range(12)]
    write.table("GroundTruth.csv", "image,MEL,NV,UNK", truth)
    write.table("Metadata.csv", "image,anatom_site_general,lesion_id", facts)
    return reads_as(("MEL", "NV") * 6, patients=8)


@site
def hyperkvasir_with_findings_and_their_kinds(write):
    images(write, "images/a{}f.jpg".format)
    kinds = {"cecum": "landmark", "pylorus": "landmark", "polyp": "lesion", "ulcer": "lesion"}
    rows = rows_of(lambda i, c: [f"a{i}f", c, kinds[c]], classes=list(kinds))
    write.table("image-labels.csv", "Video file,Finding,Classification", rows)
    return must_tell("'Finding', 'Classification'")


@site
def western_text_as_excel_saves_it(write):
    classes = ("gutartig", "bösartig")
    rows = rows_of(lambda i, c: [write.image(f"Bilder/Rücken {i}.jpg"), c], classes=classes)
    write.table("Befunde.csv", "Dateiname,Diagnose", rows, ";", "cp1252")
    return reads_as(classes * 6)


@site
def unicode_text_as_excel_saves_it(write):
    rows = rows_of(lambda i, c: [write.image(f"{i}.jpg"), c], classes=("良性", "悪性"))
    write.table("labels.txt", "file,label", rows, "\t", "utf-16")
    return reads_as(("良性", "悪性") * 6)


@site
def pacs_disc_with_diagnoses_by_patient_id(write):
    for i in range(12):
        write.dicom(f"DICOM/PA{i // 2}/ST0/IM{i % 2}", f"H70{i // 2}")
    write.table("diagnoses.csv", "PatientID,Diagnosis", rows_of(lambda p, c: [f"H70{p}", c], 6))
    return reads_as(LABELS, patients=6)


@site
def patient_ids_that_are_also_the_numbers_of_other_files(write):
    for i in range(1, 7):
        write.dicom(f"export/{i}.dcm", str((i + 1) // 2))
    write.table("diagnoses.csv", "PatientID,Diagnosis", [[1, "benign"], [2, "benign"], [3, "cyst"]])
    return reads_as(["benign"] * 4 + ["cyst"] * 2, patients=3)


@site
def photo_log_with_hospital_numbers(write):
    images(write, lambda i: f"{TWO[i // 6]}/DSC{i:05}.jpg")
    rows = [[f"DSC{i:05}", f"RX70{i // 3}"] for i in range(12)]
    write.workbook("photo log.xlsx", log=["Photo,Hospital Number", *rows])
    return reads_as(LABELS, patients=4)


@site
def mimic_with_a_label_for_each_study(write):
    images(write, lambda i: f"files/p10/p1000003{i // 4}/s5041426{i // 2}/a{i}f.jpg")
    rows = [[f"1000003{study // 2}", f"5041426{study}", study % 2] for study in range(6)]
    write.table("chexpert.csv", "subject_id,study_id,Pneumonia", rows)
    return reads_as((0, 1) * 6, patients=3)
