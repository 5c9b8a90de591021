"""Figures from the MAG-Net paper (Jiang et al., Mathematical Biosciences and Engineering, 2024)."""

COLUMNS = ("auc", "specificity", "sensitivity", "accuracy", "dice")

# Its tables 1 to 4, by data set and variant.
SCORES: dict[str, dict[str, tuple[float | None, ...]]] = {
    "DRIVE": {
        "unet": (0.9891, 0.9856, 0.8375, 0.9704, 0.8529),
        "no-hcf": (0.9890, 0.9846, 0.8474, 0.9705, 0.8549),
        "no-gae": (0.9892, 0.9837, 0.8544, 0.9705, 0.8556),
        "no-mff": (0.9891, 0.9842, 0.8473, 0.9701, 0.8532),
        "se": (0.9892, 0.9837, 0.8517, 0.9702, 0.8542),
        "cbam": (0.9891, 0.9850, 0.8440, 0.9706, 0.8547),
        "gc": (0.9894, 0.9849, 0.8471, 0.9708, 0.8559),
        "magnet": (0.9895, 0.9836, 0.8588, 0.9708, 0.8576),
    },
    "CHASE_DB1": {
        "unet": (0.9867, 0.9883, 0.7876, 0.9765, 0.7970),
        "no-hcf": (0.9878, 0.9885, 0.7957, 0.9772, 0.8031),
        "no-gae": (0.9878, 0.9872, 0.8104, 0.9769, 0.8040),
        "no-mff": (0.9880, 0.9876, 0.8014, 0.9767, 0.8009),
        "magnet": (0.9884, 0.9875, 0.8123, 0.9773, 0.8069),
    },
    "STARE": {
        "unet": (0.9886, 0.9932, 0.7461, 0.9742, 0.8161),
        "no-hcf": (0.9895, 0.9929, 0.7578, 0.9748, 0.8219),
        "no-gae": (0.9890, 0.9915, 0.7604, 0.9738, 0.8167),
        "no-mff": (0.9882, 0.9915, 0.7676, 0.9743, 0.8208),
        "magnet": (0.9895, 0.9906, 0.7781, 0.9743, 0.8228),
    },
}

# Its table 8, by the sets trained and tested on.
CROSS: dict[tuple[str, str], tuple[float | None, ...]] = {
    ("DRIVE", "STARE"): (None, 0.9745, 0.8471, 0.9648, 0.7855),
    ("STARE", "DRIVE"): (None, 0.9828, 0.8255, 0.9690, 0.8236),
}

PARAMETERS = {"magnet": "0.6 M", "unet": "4.32 M"}  # its table 9

CAVEAT = (
    "The paper's DRIVE and CHASE_DB1 rows imply a share of vessel pixels that fits one test "
    "photograph each and not the whole set. Whole-set Dice on DRIVE is at best about 0.83."
)
