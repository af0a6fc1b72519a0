"""The split that HIBER's own loader has built in (HIBERTools/data_loader.py, 7e3f769)."""

from rfdataset.storage.layout import TEST, TRAIN, VALIDATION

LEAK = "HIBER's published split has nine of its ten rooms on both sides, and does not name people"
_VALIDATION = {
    "WALK": "03_12 05_02 05_09 06_02 06_09 07_01 07_05 09_03 09_04 09_06 10_13",
    "MULTI": "04_15 04_19 04_23 05_23 06_15 06_24 08_19 08_21 09_20 10_26",
    "ACTION": "02_53 04_60 05_50 05_57 07_59 07_60 08_51 08_52 08_59 10_52 10_56",
    "OCCLUSION": "02_22 02_41 02_43 03_33 03_42 04_36 04_40 05_25 05_30 05_40 06_25 06_28 06_46 "
    "07_31 08_28 08_48 09_36 09_46 09_47 10_41 10_44 10_46",
}
_TEST = {  # besides all of environment 01 and all of DARK
    "WALK": "02_03 05_11 06_06 09_05 09_11 10_09",
    "MULTI": "02_69 05_21 06_23 07_16 08_13 08_16",
    "ACTION": "05_54 06_50 06_51 07_54 07_55 08_55",
    "OCCLUSION": "02_38 04_29 04_35 04_38 04_48 05_44 06_42 06_43 07_40 07_44 07_47 08_40",
}


def published_split(take_id: str) -> str:
    """Of a group such as WALK/02_03."""
    category, group = take_id.split("/")
    if category == "DARK" or group.startswith("01_") or group in _TEST[category].split():
        return TEST
    return VALIDATION if group in _VALIDATION[category].split() else TRAIN
