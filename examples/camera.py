"""Shows the vessels in a live camera or a video file, always on the newest frame.

python examples/camera.py 0
python examples/camera.py eye.avi --save overlay.avi

The window needs an OpenCV with a GUI: opencv-python in place of opencv-python-headless.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue

import click
import cv2
import numpy as np

from magnet import Segmenter, draw_overlay

Captured = tuple[int, float, np.ndarray]  # its number, its time and its BGR pixels


def newest_frames(capture: cv2.VideoCapture, interval: float) -> Iterator[Captured]:
    """A thread empties the camera, so frames never queue up behind a slow consumer."""
    slot, stop = Queue[Captured | None](2), threading.Event()

    def read() -> None:
        number, started = 0, time.perf_counter()
        while not stop.is_set() and (found := capture.read())[0]:
            time.sleep(max(0, started + number * interval - time.perf_counter()))
            with suppress(Empty):
                slot.get_nowait()  # stale
            number += 1
            slot.put((number, time.perf_counter(), found[1]))
        slot.put(None)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        while (captured := slot.get()) is not None:
            yield captured
    finally:
        stop.set()
        reader.join()
        capture.release()


@click.command()
@click.argument("source")
@click.option("--model", default="fast")
@click.option("--save", type=click.Path(path_type=Path), help="Write an AVI, and open no window.")
def main(source: str, model: str, save: Path | None) -> None:
    """SOURCE is a camera's number or a video file. Q closes the window."""
    if save and save.exists():
        raise click.ClickException(f"{save} exists")
    if not save and "GUI:NONE" in "".join(cv2.getBuildInformation().split()):
        raise click.ClickException(
            "this OpenCV has no windows; install opencv-python, or use --save"
        )
    capture = cv2.VideoCapture(int(source)) if source.isdigit() else cv2.VideoCapture(source)
    if not capture.isOpened():
        raise click.ClickException(f"cannot open {source}")
    rate, writer, number = capture.get(cv2.CAP_PROP_FPS) or 30, cv2.VideoWriter(), 0
    latencies = []
    with Segmenter(model) as segmenter:
        # A camera keeps its own pace; a file is played at its frame rate.
        for number, taken, bgr in newest_frames(capture, 0 if source.isdigit() else 1 / rate):
            rgb = cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
            picture = cv2.cvtColor(draw_overlay(rgb, segmenter.segment(rgb)), cv2.COLOR_RGB2BGR)
            latencies.append(1000 * (time.perf_counter() - taken))
            text = f"{latencies[-1]:.0f} ms, {number - len(latencies)} dropped"
            cv2.putText(picture, text, (10, len(picture) - 12), 0, 0.7, (255, 255, 255), 2)
            if save:
                codec, size = cv2.VideoWriter.fourcc(*"MJPG"), picture.shape[1::-1]
                if not (writer.isOpened() or writer.open(str(save), codec, rate, size)):
                    raise click.ClickException(f"cannot write {save}")
                writer.write(picture)
            else:
                cv2.imshow("magnet", picture)
                if cv2.waitKey(1) == ord("q"):
                    break
    writer.release()
    if not latencies:
        raise click.ClickException(f"{source} gave no frames")
    click.echo(f"showed {len(latencies)} of {number} frames, median {np.median(latencies):.0f} ms")


if __name__ == "__main__":
    main()
