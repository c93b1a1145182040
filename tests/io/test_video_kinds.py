"""Videos as phones and editors really save them, made by changing the boxes of a plain MP4."""

import struct

import numpy as np
import pytest

from houghforest.errors import InputWarning
from houghforest.io.video import Video, writing_video

pytestmark = pytest.mark.filterwarnings("error")
FRAME = np.zeros((64, 96, 3), np.uint8)
FRAME[:16, :32] = 255


def written(path, frames=2):
    with writing_video(path, 25) as add:
        for _ in range(frames):
            add(FRAME)
    return path


def change(path, box, offset, layout, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, content.rindex(box) + len(box) + offset, *values)
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((1, 0, 0, 1), FRAME),
        ((-1, 0, 0, 1), FRAME[:, ::-1]),
        ((1, 0, 0, -1), FRAME[::-1]),
        ((-1, 0, 0, -1), FRAME[::-1, ::-1]),
        ((0, 1, -1, 0), np.rot90(FRAME, -1)),
        ((0, -1, 1, 0), np.rot90(FRAME)),
        ((0, 1, 1, 0), FRAME.swapaxes(0, 1)),
        ((0, -1, -1, 0), FRAME[::-1, ::-1].swapaxes(0, 1)),
    ],
)
def test_frames_are_turned_and_mirrored_as_a_player_does(tmp_path, matrix, shown):
    a, b, c, d = (65536 * each for each in matrix)
    change(path := written(tmp_path / "a.mp4"), b"tkhd", 40, ">5i", a, b, 0, c, d)
    assert np.array_equal(next(Video(path).stills()).pixels > 127, shown > 127)


def test_wide_pixels_are_made_square_before_the_turn(tmp_path):
    path = written(tmp_path / "a.mp4")
    change(path, b"tkhd", 40, ">5i", 0, 65536, 0, -65536, 0)
    change(path, b"tkhd", 76, ">I", 128 << 16)
    assert next(Video(path).stills()).pixels.shape == (128, 64, 3)


def test_a_trimmed_video_gives_what_is_left_without_a_warning(tmp_path):
    path = written(tmp_path / "a.mp4", 50)
    change(path, b"elst", 8, ">I", 1200)
    change(path, b"tkhd", 20, ">I", 1200)
    video = Video(path)
    assert (video.length, len(list(video.stills())), len(list(video.glimpses(6)))) == (50, 30, 6)


def test_a_variable_frame_rate_gives_its_times_without_a_warning(tmp_path):
    path = written(tmp_path / "a.mkv", 10)
    change(path, b"\x81\x01\x68", -2, ">H", 2000)  # The last frame's milliseconds.
    change(path, b"\x44\x89\x88", 0, ">d", 2040)  # The duration.
    video = Video(path)
    assert video.length > 50
    assert [still.seconds for still in video.stills()][-2:] == pytest.approx([0.32, 2])


def test_a_mirrored_matroska_is_mirrored(tmp_path):
    path = written(tmp_path / "a.mkv")
    content = bytearray(path.read_bytes())
    # The track's id, flag and language make way for a Video element with a yaw of 180 degrees.
    video = b"\xe0\x8a\x76\x70\x87\x76\x73\x84" + struct.pack(">f", 180) + b"\xec\x87" + bytes(7)
    start = content.index(b"\x73\xc5\x88")
    content[start : start + len(video)] = video
    path.write_bytes(content)
    assert np.array_equal(next(Video(path).stills()).pixels > 127, FRAME[:, ::-1] > 127)


def test_a_matroska_file_that_lacks_its_last_frames_is_reported(tmp_path):
    path = written(tmp_path / "a.mkv", 200)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.warns(InputWarning, match="may be damaged"):
        assert 190 < len(list(Video(path).stills())) < 200


def test_an_mp4_that_lacks_only_its_last_bytes_is_reported(tmp_path):
    path = written(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes() + struct.pack(">I4s", 5000, b"mdat"))
    with pytest.warns(InputWarning, match="may be damaged"):
        assert len(list(Video(path).stills())) == 2


@pytest.mark.parametrize("missing", [1, 1000])
def test_a_video_that_does_not_fit_on_the_disk_is_an_error(tmp_path, missing):
    resource = pytest.importorskip("resource")
    room = written(tmp_path / "a.mp4", 50).stat().st_size - missing
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="cut short"):
            written(tmp_path / "b.mp4", 50)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
