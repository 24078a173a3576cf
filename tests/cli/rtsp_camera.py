"""An RTSP camera on loopback: Basic authentication, and H.264 in RTP on the same connection."""

import base64
import itertools
import socket
import struct
from contextlib import suppress
from threading import Event, Thread

import av

SDP = "v=0\r\ns=test\r\nt=0 0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"
FPS = 25


class RtspCamera:
    """Shows the images over and over, until `unplug` is set."""

    def __init__(self, images, login):
        self._images, self._login = images, b"Basic " + base64.b64encode(login.encode())
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.unplug = Event()
        Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unplug.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                with self._listener.accept()[0] as viewer, viewer.makefile("rb") as requests:
                    self._serve(viewer, requests)

    def _serve(self, viewer, requests):
        while lines := list(itertools.takewhile(bytes.strip, requests)):
            method = lines[0].split()[0]
            headers = dict(line.strip().split(b": ", 1) for line in lines[1:])
            status, rest = "200 OK", "Session: 1\r\n\r\n"
            if headers.get(b"Authorization") != self._login:
                status, rest = "401 Unauthorized", 'WWW-Authenticate: Basic realm="test"\r\n\r\n'
            elif method == b"DESCRIBE":
                rest = f"Content-Type: application/sdp\r\nContent-Length: {len(SDP)}\r\n\r\n{SDP}"
            elif method == b"SETUP":
                rest = f"Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n{rest}"
            viewer.sendall(f"RTSP/1.0 {status}\r\nCSeq: {int(headers[b'CSeq'])}\r\n{rest}".encode())
            if (method, status) == (b"PLAY", "200 OK"):
                return self._play(viewer)
        return None

    def _play(self, viewer):
        encoder = av.CodecContext.create("libx264", "w")
        encoder.height, encoder.width = self._images[0].shape[:2]
        encoder.pix_fmt, encoder.options = "yuv420p", {"tune": "zerolatency", "threads": "1"}
        sequence = itertools.count()
        for number, image in enumerate(itertools.cycle(self._images)):
            for packet in encoder.encode(av.VideoFrame.from_ndarray(image, "rgb24")):
                units = [unit.rstrip(b"\0") for unit in bytes(packet).split(b"\0\0\1")[1:]]
                for unit in units:
                    kind = 96 | (unit is units[-1]) << 7
                    rtp = struct.pack(">BBHII", 0x80, kind, next(sequence), number * 90000 // FPS, 1) + unit
                    viewer.sendall(struct.pack(">cBH", b"$", 0, len(rtp)) + rtp)
            if self.unplug.wait(1 / FPS):
                return
