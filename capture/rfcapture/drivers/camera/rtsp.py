"""Network cameras through RTSP. They are set up on their own web page; this only reads."""

import netrc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, urlsplit

import av

from rfcapture.drivers.camera.source import Camera, Session, Shot
from rfcapture.drivers.camera.video import explained
from rfcapture.rig import without_password
from rfcore.errors import RigError

_CODECS = ("h264", "hevc", "mjpeg")
_TIMEOUT_S = 5.0
_SETTLING_S = 0.4  # a stream opens with a burst of old frames, which say nothing about the tie
_DRIFT = 2e-4  # more than any two crystals differ


class RtspCamera(Camera):
    unknown_latency_s = 0.3  # its encoder and buffers

    def find(self) -> str:
        url = urlsplit(self.config.device)
        if url.scheme not in ("rtsp", "rtsps") or not url.hostname:
            raise RigError(
                "Set its `device` in rig.toml to the camera's URL, such as rtsp://HOST/stream."
            )
        login = "with a" if self._login() else "no"
        return f"{without_password(self.config.device)}, {login} login in ~/.netrc"

    @contextmanager
    def run(self) -> Iterator[Session]:
        self.find()
        public = without_password(self.config.device)
        url = self.config.device.replace("://", f"://{self._login()}", 1)
        # TCP, because a lost packet spoils every frame up to the next key frame.
        options = {"rtsp_transport": "tcp", "allowed_media_types": "video", "fpsprobesize": "0"}
        with explained(f"open {public} (check the URL and the login in ~/.netrc)"):
            container = av.open(url, format="rtsp", options=options, timeout=_TIMEOUT_S)
        with container:
            codecs = [
                stream.codec_context.codec.canonical_name for stream in container.streams.video
            ]
            if not codecs or codecs[0] not in _CODECS:
                raise RigError(
                    f"The camera sends {codecs or 'no video'}. Set it to H.264 or MJPEG."
                )
            yield Session(codecs[0], {"device": public}, _shots(container))

    def _login(self) -> str:
        try:
            entry = netrc.netrc().hosts.get(urlsplit(self.config.device).hostname or "")
        except FileNotFoundError:
            return ""
        except netrc.NetrcParseError as error:  # its text may quote the password
            raise RigError(
                f"Cannot use ~/.netrc: check line {error.lineno}, and that only you can read it."
            ) from None
        return f"{quote(entry[0], safe='')}:{quote(entry[2], safe='')}@" if entry else ""


def _shots(container: av.container.InputContainer) -> Iterator[Shot]:
    """The camera's own stamps, tied to this host by the frame that arrived soonest."""
    stream = container.streams.video[0]
    parameter_sets = stream.codec_context.extradata or b""
    offset_ns, last_ns, held = float("inf"), None, []
    settled = time.monotonic() + _SETTLING_S
    for packet in container.demux(stream):
        if packet.pts is None or not packet.size:
            continue
        camera_ns = int(packet.pts * packet.time_base * 10**9)
        if last_ns is not None:
            if camera_ns < last_ns:
                raise RigError("The camera sends frames out of order. Switch its B-frames off.")
            offset_ns += (camera_ns - last_ns) * _DRIFT
        offset_ns, last_ns = min(offset_ns, time.monotonic_ns() - camera_ns), camera_ns
        data = (parameter_sets if packet.is_keyframe else b"") + bytes(packet)
        held.append((data, packet.is_keyframe, camera_ns))
        if time.monotonic() > settled:
            yield from (Shot(data, key, ns + round(offset_ns)) for data, key, ns in held)
            held = []
