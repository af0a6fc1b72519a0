"""The real MARS data (An and Ogras, 2021), written back as files: the release's, and a lab's."""

import numpy as np

PARTS = ("train", "validate", "test")


def load(data, subject):
    with np.load(data / "radar" / "MARS" / f"subject{subject}.npz") as file:
        return dict(file)


def write_points(path, subject, chosen, timed=False):
    """The frames [frame] of a mask. The release's own times are rounded to uselessness."""
    per_point = np.repeat(np.arange(len(chosen)), subject["count"])
    frame = per_point[chosen[per_point]]
    columns = [
        subject["frame"][frame],
        subject["count"][frame],
        subject["points"][chosen[per_point]],
    ]
    np.savetxt(
        path,
        np.column_stack([*columns, subject["time_s"][frame]]),
        ["%d", "%d", *["%.5g"] * 5, "%.3f" if timed else "%.5g"],
        ",",
        header="Frame #,# Obj,X,Y,Z,Doppler,Intensity,Abs Time",
        comments="",
    )


def write_kinect(path, subject, chosen):
    header = ",".join(f"{joint}_{axis}" for axis in "XYZ" for joint in subject["joints"])
    rows = subject["pose_m"][chosen].swapaxes(1, 2).reshape(chosen.sum(), -1)
    np.savetxt(path, rows, "%.5g", ",", header=header, comments="")


def write_release(data, folder, subjects=(1, 2, 3, 4), movements=range(1, 11)):
    """Subject 1's training poses are not at hand, so that file is missing."""
    for number in subjects:
        subject = load(data, number)
        timesplit = folder / "synced_data" / "woutlier" / f"subject{number}" / "timesplit"
        timesplit.mkdir(parents=True)
        for split, part in enumerate(PARTS):
            chosen = (subject["split"] == split) & np.isin(subject["movement"], movements)
            write_points(timesplit / f"radar_data_{part}.csv", subject, chosen)
            if np.isfinite(subject["pose_m"][chosen]).any():
                write_kinect(timesplit / f"kinect_data_{part}.csv", subject, chosen)
    return folder


def write_recording(data, folder, number, movement, frames=None, timed=False):
    """One exercise's labelled frames as `points.csv` and `kinect.csv`, as a lab keeps them."""
    subject = load(data, number)
    chosen = (subject["movement"] == movement) & np.isfinite(subject["pose_m"]).all(axis=(1, 2))
    chosen &= chosen.cumsum() <= (frames or len(chosen))
    folder.mkdir(parents=True)
    write_points(folder / "points.csv", subject, chosen, timed)
    write_kinect(folder / "kinect.csv", subject, chosen)
    return folder / "points.csv", folder / "kinect.csv"
