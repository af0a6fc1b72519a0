"""Every camera's picture of one moment, with the skeleton on it. Made only when asked for."""

from contextlib import closing

from rfcapture import Study, Take
from rfcore.drawing import draw_skeleton
from rfrig.review.footage import TakeFootage
from rfrig.review.views import TakeView
from rfrig.web.pictures import jpeg, thumbnail


def stills(study: Study, take: Take, view: TakeView) -> list[dict[str, str]]:
    """Of the middle sample. A camera that has no picture of it gets a caption that says why."""
    if not len(view.time_ns):
        return []
    sample, found = len(view.time_ns) // 2, []
    pose_m = view.world_from_poses.apply(view.pose_m[sample])
    with closing(TakeFootage(study, take, view)) as footage:
        for still in footage.at(sample).values():
            found.append({"caption": f"At {view.time_s[sample]:.1f} s, {still.caption}"})
            if still.image is not None:
                small = thumbnail(still.image)
                pixels = still.pixels(pose_m) * len(small) / len(still.image)
                draw_skeleton(small, pixels, view.skeleton)
                found[-1]["picture"] = jpeg(small)
    return found
