"""What a column's header says of it."""

import re

from fudws_core.images.words import letters_of, vocabulary, words_of

# Whole headers, without case, spaces or punctuation. An earlier one wins over a later one.
FILE_HEADERS = ("file", "filepath", "path", "imagepath", "filename", "imagefile", "image")
LABEL_HEADERS = ("label", "class", "classname")
DIAGNOSIS_HEADERS = vocabulary(
    "labels dx diagnosis diagnostic diagnose target category finding findings findinglabel "
    "findinglabels grade level pathology groundtruth gt disease condition outcome befund klasse"
)
SPLIT_HEADERS = vocabulary("split splits partition subset datasplit usage traintest")
# Single words of a header.
FILE_WORDS = vocabulary(
    "file filename filepath path image imageid imagename img id name uid photo picture scan fname"
)
LABEL_WORDS = DIAGNOSIS_HEADERS | vocabulary(
    "label class classification subtype histology malignant malignancy stage severity"
)
ID_WORDS = vocabulary("id ids no nr num number uid uuid code key name instance identifier index")
# The widest group first: a patient has cases, and a case has lesions or studies.
GROUP_WORDS = (
    *("patient", "patientnumber", "patientno", "pat", "pt", "pid", "mrn", "subject"),
    *("subjectid", "subj", "participant", "person", "individual", "donor", "case", "caseid"),
    *("lesion", "lesionid", "study", "studyid", "exam", "examination", "accession", "visit"),
    *("eye", "specimen", "slide", "wsi", "video", "series", "scan", "group"),
)
# Facts about a patient or a picture that are not what a model should learn.
OTHER_FACTS = vocabulary(
    "age sex gender male female race ethnicity weight height width size format url link source "
    "dataset site hospital center centre institution scanner device camera manufacturer modality "
    "view position projection laterality side eye localization localisation location anatom date "
    "time year note notes comment comments remark remarks fold kfold follow spacing pixel license "
    "licence attribution copyright confirm confidence reader annotator rater magnification x y w h "
    "xmin xmax ymin ymax bbox slice frame index unnamed checksum md sha alter geschlecht datum "
    "machine vendor operator sonographer photographer"
)


def squeezed(header: str) -> str:
    return "".join(words_of(header))


def is_known(header: str) -> bool:
    """Whether this cell is more likely a header than a value."""
    words = set(words_of(header))
    return bool(words) and words <= FILE_WORDS | LABEL_WORDS | ID_WORDS | {*GROUP_WORDS}


def names_files(header: str) -> bool:
    return bool(letters_of(header) & FILE_WORDS) or group_rank(header) is not None


def names_label(header: str) -> bool:
    """Whether it is plain, as 'dx' and 'Expert Label' are, and 'Retinopathy grade' is not."""
    says_label = letters_of(header) & {"label", "labels", "class", "diagnosis"}
    return bool(says_label) or squeezed(header) in DIAGNOSIS_HEADERS


def group_rank(header: str) -> int | None:
    """For 'Patient ID' or 'case_no', but not 'patient age'. The smaller, the wider the group."""
    words = [word for word in words_of(header) if word not in ID_WORDS]
    words = [word for word in words if word not in ("anon", "anonymized", "pseudo", "hashed", "de")]
    if re.fullmatch(r"(patient|pacient|pazient)(en|e)?(nummer|nr|id|kennung)?", "".join(words)):
        return 0
    return GROUP_WORDS.index(words[0]) if len(words) == 1 and words[0] in GROUP_WORDS else None


def is_other_fact(header: str) -> bool:
    letters = letters_of(header)
    if letters & LABEL_WORDS:  # dx_type says how the diagnosis was made
        return bool(letters & {"confirm", "confidence", "date", "source"}) or letters == {
            "dx",
            "type",
        }
    return bool(letters & OTHER_FACTS) and squeezed(header) != "y"
