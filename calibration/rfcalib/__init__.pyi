from .radars.placement import Placement as Placement
from .radars.placement import RadarPlacement as RadarPlacement
from .radars.scenes import ensure_placement as ensure_placement
from .poses.labels import Poses as Poses
