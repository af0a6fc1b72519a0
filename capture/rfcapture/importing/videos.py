"""A video file as a camera's stream."""

from pathlib import Path

from rfcapture.importing.found import Copy, Found
from rfcapture.video import chapters, scan_video


def find_video(name: str, path: Path, fps: float | None) -> Found:
    """`fps` replaces the file's own times."""
    scan = scan_video(path)
    own_ns = scan.steady_ns(fps) if fps else scan.own_ns
    copies = [Copy.whole(part, part.name) for part in chapters(path)]  # they are known by name
    copies = copies if len(copies) > 1 else [Copy.whole(path, f"video{path.suffix.lower()}")]
    return Found(name, "camera", copies, own_ns, scan.frames, {"payload": copies[0].target})
