"""A video file as a camera's stream."""

from pathlib import Path

from rfcapture.importing.found import Copy, Found
from rfcapture.video import scan_video


def find_video(name: str, path: Path, fps: float | None) -> Found:
    """`fps` replaces the file's own times."""
    scan = scan_video(path)
    own_ns = scan.steady_ns(fps) if fps else scan.own_ns
    payload = f"video{path.suffix.lower()}"
    return Found(
        name, "camera", [Copy.whole(path, payload)], own_ns, scan.frames, {"payload": payload}
    )
