"""Small pictures to embed in a page, as data URIs."""

import base64

import cv2
import numpy as np

from rfcore.arrays import Floats, Image
from rfradar.dsp.scales import SHOWN_DB

THUMBNAIL_PX = 400
LARGE_PX = 1280
_STEADY_DB = 4


def jpeg(image: Image) -> str:
    """`image` is [y, x, rgb]."""
    content = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(content.data).decode()}"


def thumbnail(image: Image, side_px: int = THUMBNAIL_PX) -> Image:
    scale = side_px / max(image.shape)
    return np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))


def heat_picture(values_db: Floats) -> str:
    """The top `SHOWN_DB` of [y, x], with y rising upwards. NaN is grey."""
    known = np.isfinite(values_db[::-1])
    share = 1 + (values_db[::-1] - np.nanmax(values_db)) / SHOWN_DB
    lit = known & (np.nanmax(values_db) > np.nanmin(values_db))  # a flat map has no echo
    levels = (255 * np.where(lit, share, 0).clip(0, 1)).astype(np.uint8)
    colours = cv2.applyColorMap(levels, cv2.COLORMAP_MAGMA)[..., ::-1]
    return jpeg(np.where(known[..., None], colours, np.uint8(110)))


def moving_plane_db(cube_db: Floats) -> Floats:
    """Time-Doppler [frame, doppler] of [frame, range, doppler], without the room's steady echo."""
    low_db, median_db, high_db = np.quantile(cube_db, [0.1, 0.5, 0.9], axis=0).astype(np.float32)
    moving = np.maximum(10 ** (cube_db / 10) - 10 ** (median_db / 10), 0)
    return 10 * np.log10(np.where(high_db - low_db < _STEADY_DB, 0, moving).sum(axis=1) + 1e-6)
