"""Other tools' calibration files, of made-up cameras."""

import pickle

import numpy as np
from scipy.spatial.transform import Rotation

QUALISYS = """<calibration><cameras><camera serial="1" model="Miqus Video">
<fov_video left="0" top="0" right="1279" bottom="719"/>
<transform x="100" y="0" z="2000" r11="1" r12="0" r13="0" r21="0" r22="1" r23="0" r31="0" r32="0"
 r33="1"/>
<intrinsic focalLengthU="57600" focalLengthV="57600" centerPointU="40960" centerPointV="23040"
 radialDistortion1="-0.1" radialDistortion2="0.1" radialDistortion3="0" tangentalDistortion1="0"
 tangentalDistortion2="0"/>
</camera></cameras></calibration>"""
EASYMOCAP = """%YAML:1.0
---
names: ["1"]
K_1: {data: [900., 0., 640., 0., 900., 360., 0., 0., 1.]}
dist_1: {data: [0.1, 0., 0., 0., 0.]}
R_1: {data: [0.1, 0.2, 0.3]}
T_1: {data: [0., 1., 3.]}
"""


def xcp(cameras, terms):
    text = '<Cameras><Camera DEVICEID="7" TYPE="T160"><KeyFrames><KeyFrame/></KeyFrames></Camera>'
    for number, camera in enumerate(cameras):
        turn = Rotation.from_matrix(camera.camera_from_world.rotation).as_quat()
        centre = "{} {}".format(*camera.matrix[:2, 2])
        text += (
            f'<Camera DEVICEID="21{number}" ISDV="1" SENSOR_SIZE="1280 720"><KeyFrames><KeyFrame '
            f'FOCAL_LENGTH="{camera.matrix[0, 0]}" PRINCIPAL_POINT="{centre}" '
            f'ORIENTATION="{" ".join(map(str, turn))}" '
            f'POSITION="{" ".join(map(str, 1000 * camera.centre_m))}" '
            f'VICON_RADIAL2="Vicon3Parameter {centre} {terms}"/></KeyFrames></Camera>'
        )
    return text + "</Cameras>"


def opencap(camera, protocol=4):
    values = {
        "distortion": camera.distortions[None],
        "intrinsicMat": np.asfortranarray(camera.matrix),
        "imageSize": np.array(camera.size[::-1], float)[:, None],
        "rotation": camera.camera_from_world.rotation,
        "translation": 1000 * camera.camera_from_world.translation_m[:, None],
    }
    return pickle.dumps(values, protocol)
