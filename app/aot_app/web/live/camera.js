// The webcam, as a source of JPEG frames of one size.

import { Problem } from "../lib/api.js";
import { element } from "../lib/dom.js";

const MAX_SIZE = 960;
const QUALITY = 0.85;

const TROUBLES = {
  NotAllowedError: "The camera is blocked. Allow it for this site in the browser, and try again.",
  NotFoundError: "No camera was found. Connect one, and try again.",
  NotReadableError: "The camera cannot be read. Close other programs that use it, and try again.",
};

/** Resolves to `{size, capture}`. The camera is released when `signal` aborts; `onLost` comes if it goes by itself. */
export async function openCamera(signal, onLost) {
  if (!navigator.mediaDevices)
    throw new Problem("A browser gives its camera only to a page on HTTPS or localhost.");
  const stream = await navigator.mediaDevices
    .getUserMedia({ video: { width: 960, height: 540 } })
    .catch((error) => {
      throw new Problem(TROUBLES[error.name] ?? `The camera cannot be opened: ${error.message}`);
    });
  const [track] = stream.getVideoTracks();
  if (signal.aborted) track.stop();
  signal.throwIfAborted();
  signal.addEventListener("abort", () => track.stop());
  track.onended = onLost;

  const video = element("video", { srcObject: stream, muted: true, playsInline: true });
  await video.play();
  const scale = Math.min(1, MAX_SIZE / Math.max(video.videoWidth, video.videoHeight));
  const size = { width: Math.round(video.videoWidth * scale), height: Math.round(video.videoHeight * scale) };
  const canvas = new OffscreenCanvas(size.width, size.height);

  /** The camera's next picture, as `{jpeg, taken}`. A hidden tab gets none. */
  async function capture() {
    await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
    const taken = performance.now();
    canvas.getContext("2d").drawImage(video, 0, 0, size.width, size.height);
    return { jpeg: await canvas.convertToBlob({ type: "image/jpeg", quality: QUALITY }), taken };
  }
  return { size, capture };
}
