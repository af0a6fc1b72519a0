"""A network camera on loopback: RTSP with a password, and H.264 in RTP over the same connection."""

import base64
import itertools
import re
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress

import av
from av.bitstream import BitStreamFilterContext

LOGIN = "lab:p@ss/word"
PAYLOAD_BYTES = 40  # small, so that even these frames are cut into fragments


def _frames(video):
    """The NAL units of each frame."""
    with av.open(str(video)) as container:
        stream = container.streams.video[0]
        converter = BitStreamFilterContext("h264_mp4toannexb", stream)
        packets = [p for s in container.demux(stream) if s.size for p in converter.filter(s)]
        return [re.split(b"\0\0\0\1|\0\0\1", bytes(packet))[1:] for packet in packets]


def _fragments(unit):
    if len(unit) <= PAYLOAD_BYTES:
        return [unit]
    parts = [unit[i : i + PAYLOAD_BYTES] for i in range(1, len(unit), PAYLOAD_BYTES)]
    flags = [0x80 * (i == 0) | 0x40 * (i == len(parts) - 1) for i in range(len(parts))]
    return [
        bytes([unit[0] & 0xE0 | 28, flag | unit[0] & 0x1F]) + part
        for flag, part in zip(flags, parts, strict=True)
    ]


class _Client(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            while lines := list(iter(lambda: self.rfile.readline().decode().strip(), "")):
                headers = dict(line.split(": ", 1) for line in lines[1:])
                if self.answer(lines[0].split()[0], headers) == "PLAY":
                    return self.play()
        return None

    def answer(self, method, headers):
        status, extra, body = "200 OK", "Session: 1", ""
        if headers.get("Authorization") != f"Basic {base64.b64encode(LOGIN.encode()).decode()}":
            method, status, extra = None, "401 Unauthorized", 'WWW-Authenticate: Basic realm="cam"'
        elif method == "DESCRIBE":
            # As with many cameras, the parameter sets are in the description alone.
            sets = [base64.b64encode(u).decode() for u in self.server.frames[0] if u[0] & 31 > 6]
            body = (
                "v=0\r\ns=cam\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\n"
                f"a=fmtp:96 packetization-mode=1;sprop-parameter-sets={','.join(sets)}\r\n"
            )
        elif method == "SETUP":
            extra += "\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1"
        head = f"RTSP/1.0 {status}\r\nCSeq: {headers['CSeq']}\r\n{extra}\r\n"
        self.wfile.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        return method

    def play(self):
        server, sequence = self.server, itertools.count()
        server.start_ns = time.monotonic_ns() - 600_000_000  # it opens with what it has buffered
        for beat, units in enumerate(itertools.cycle(server.frames)):
            jam_s = 0.03 * (beat % 4 == 3)
            due_s = server.start_ns / 1e9 + beat / server.fps + jam_s
            time.sleep(max(0, due_s - time.monotonic()))
            parts = [part for unit in units if unit[0] & 31 < 6 for part in _fragments(unit)]
            for number, part in enumerate(parts, 1):
                kind = 96 | 0x80 * (number == len(parts))
                ticks = 12345 + beat * 90_000 // server.fps
                header = struct.pack(">BBHII", 0x80, kind, next(sequence) % 65536, ticks, 1)
                self.wfile.write(struct.pack(">cBH", b"$", 0, 12 + len(part)) + header + part)


@contextmanager
def network_camera(video, fps):
    """`start_ns` is when the latest client's first frame was exposed."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Client) as server:
        server.daemon_threads = True
        server.frames, server.fps = _frames(video), fps
        server.url = f"rtsp://127.0.0.1:{server.server_address[1]}/live"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
