"""The 14 keypoints, in the order of every `keypoint` axis."""

KEYPOINTS = (
    "nose",
    "neck",  # the midpoint of the shoulders, whatever the detector
    "r_shoulder",
    "r_elbow",
    "r_wrist",
    "l_shoulder",
    "l_elbow",
    "l_wrist",
    "r_hip",
    "r_knee",
    "r_ankle",
    "l_hip",
    "l_knee",
    "l_ankle",
)
(
    NOSE,
    NECK,
    R_SHOULDER,
    R_ELBOW,
    R_WRIST,
    L_SHOULDER,
    L_ELBOW,
    L_WRIST,
    R_HIP,
    R_KNEE,
    R_ANKLE,
    L_HIP,
    L_KNEE,
    L_ANKLE,
) = range(len(KEYPOINTS))

ARM_BONES = (
    (R_SHOULDER, R_ELBOW),
    (R_ELBOW, R_WRIST),
    (L_SHOULDER, L_ELBOW),
    (L_ELBOW, L_WRIST),
)
LEG_BONES = ((R_HIP, R_KNEE), (R_KNEE, R_ANKLE), (L_HIP, L_KNEE), (L_KNEE, L_ANKLE))
LIMB_BONES = ARM_BONES + LEG_BONES
"""The bones whose length does not change."""

_NECK_BONES = ((NOSE, NECK), *((NECK, end) for end in (R_SHOULDER, L_SHOULDER, R_HIP, L_HIP)))
BONES = tuple(sorted(_NECK_BONES + LIMB_BONES, key=lambda bone: bone[1]))

TORSO = (R_SHOULDER, L_SHOULDER, R_HIP, L_HIP)

_OTHER_SIDE = {"r_": "l_", "l_": "r_"}
MIRROR = tuple(KEYPOINTS.index(_OTHER_SIDE.get(k[:2], k[:2]) + k[2:]) for k in KEYPOINTS)
"""Indexing a `keypoint` axis with this exchanges left and right."""
