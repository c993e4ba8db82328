"""Small media files made by the system's ffmpeg, and functions that probe and decode a file.

A "timed" file has flat frames whose luma encodes their source time, and audio that beeps at `BEEP_TIMES`.
Frames are decoded in this process, because starting ffmpeg costs more than decoding a file of this size.
"""

import json
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np

from vs_vfi.cli import run_command

BEEP_TIMES = (0.25, 0.75, 1.25, 1.75)
BLEND_OPTIONS = ("--model", "blend", "--cuts", "none")  # fast, and exact on a timed video
H264 = "-c:v libx264 -preset veryfast -crf 1"
SAMPLE_RATE = 48000


def run_ffmpeg(options, *paths):
    """Run ffmpeg with `options`, in which each {} is replaced by the next of `paths`. Return its standard output."""
    remaining_paths = iter(paths)
    argv = [f"file:{next(remaining_paths)}" if argument == "{}" else argument for argument in options.split()]
    return subprocess.run(["ffmpeg", "-v", "error", "-y", *argv], check=True, stdout=subprocess.PIPE).stdout


def write_media_file(path, options):
    """Write what ffmpeg generates from `options`, which name no input file. Each distinct file is encoded once."""
    path.write_bytes(_encode_media(options, path.suffix))
    return path


@cache
def _encode_media(options, suffix):
    with TemporaryDirectory() as directory:
        path = Path(directory) / f"media{suffix}"
        run_ffmpeg(f"{options} {{}}", path)
        return path.read_bytes()


def make_timed_video_input(rate=24, seconds=2):
    return f"-f lavfi -i color=s=64x48:r={rate}:d={seconds},format=yuv420p,geq=20+200*T/{seconds}:128:128"


def make_timed_audio_input(seconds=2, layout="mono"):
    expression = "0.5*sin(2*PI*1000*t)*between(mod(t\\,0.5)\\,0.25\\,0.3)"
    return f"-f lavfi -i aevalsrc={expression}:s={SAMPLE_RATE}:d={seconds}:c={layout}"


def write_timed_file(path, options=f"{H264} -c:a aac", rate=24, seconds=2):
    return write_media_file(
        path, f"{make_timed_video_input(rate, seconds)} {make_timed_audio_input(seconds)} {options}"
    )


def run_cli(*arguments):
    """Run the command in this process, and return its exit status."""
    return run_command([str(argument) for argument in arguments])


def run_convert(source, name, *options):
    output = source.with_name(name)
    assert run_cli(source, output, *BLEND_OPTIONS, *options) == 0
    return output


def run_transcode(source, name, *options):
    """Convert at the source's frame rate, for tests that do not concern interpolated frames."""
    return run_convert(source, name, "--factor", 1, *options)


def run_ffprobe(path, *options):
    options = options or ("-show_streams", "-show_format", "-show_chapters")
    return json.loads(_run_ffprobe_cached(Path(path).resolve(), Path(path).stat().st_mtime_ns, options))


@cache
def _run_ffprobe_cached(path, _modification_time, options):
    command = ["ffprobe", "-v", "error", "-of", "json", *options, f"file:{path}"]
    return subprocess.run(command, check=True, capture_output=True).stdout


def get_streams(path, codec_type):
    return [stream for stream in run_ffprobe(path)["streams"] if stream["codec_type"] == codec_type]


def decode_frames(path, stream_type="video"):
    """Return the PyAV frames of the first stream of `stream_type`."""
    with av.open(Path(path).resolve()) as container:
        return list(container.decode(**{stream_type: 0}))


def get_frame_times(path):
    return np.array([frame.time for frame in decode_frames(path)])


def decode_video(path, pixel_format, dtype=np.uint8):
    """Return the samples of all frames in `pixel_format`, as one flat array. A display matrix is not applied."""
    frames = [frame.reformat(format=pixel_format) for frame in decode_frames(path)]
    encoder = av.CodecContext.create("rawvideo", "w")
    encoder.width, encoder.height, encoder.pix_fmt = frames[0].width, frames[0].height, pixel_format
    return np.frombuffer(b"".join(bytes(packet) for frame in frames for packet in encoder.encode(frame)), dtype)


def get_source_times(path, seconds=2):
    """Return the source time that each frame shows, for a timed source of duration `seconds`."""
    luma = decode_video(path, "yuv420p").reshape(-1, 64 * 48 * 3 // 2)[:, : 64 * 48].mean(axis=1)
    return (luma + 0.5 - 20) / 200 * seconds


def decode_audio(path, *, contiguous=True):
    """Return the first audio stream's samples, shape (channel_count, sample_count), and each sample's time.

    With `contiguous`, the times count from the first frame's timestamp; otherwise each frame has its own.
    """
    frames = decode_frames(path, "audio")
    resampler = av.AudioResampler("dbl")
    blocks = [block.to_ndarray() for frame in frames for block in resampler.resample(frame)]
    samples = np.concatenate(blocks, axis=1).reshape(-1, frames[0].layout.nb_channels).T
    if contiguous:
        return samples, frames[0].time + np.arange(samples.shape[1]) / frames[0].sample_rate
    return samples, np.concatenate([frame.time + np.arange(frame.samples) / frame.sample_rate for frame in frames])


def get_beep_times(path, *, contiguous=True):
    samples, times = decode_audio(path, contiguous=contiguous)
    loud_times = times[np.abs(samples[0]) > 0.25]
    return loud_times[np.diff(loud_times, prepend=-1) > 0.05]


def get_source_times_at_beeps(path, seconds=2):
    """Return the source time that is displayed at each beep: `BEEP_TIMES`, if audio and video are in sync."""
    return np.interp(get_beep_times(path), get_frame_times(path), get_source_times(path, seconds))


def get_subtitle_events(path, subtitle_index=0):
    """Return (start, end, text) for each cue, with the file's timestamps in seconds."""
    text = run_ffmpeg(f"-copyts -i {{}} -map 0:s:{subtitle_index} -avoid_negative_ts disabled -f srt -", path).decode()
    events = []
    for block in text.replace("\r", "").strip().split("\n\n"):
        _, interval, *lines = block.split("\n")
        start, end = (int(time[3:5]) * 60 + float(time[6:].replace(",", ".")) for time in interval.split(" --> "))
        events.append((start, end, " ".join(lines)))
    return events


def write_multistream_file(directory):
    """Write a timed mkv with two audio streams, two subtitle streams, chapters, a font, cover art and tags."""
    path = directory / "multistream.mkv"
    path.write_bytes(_encode_multistream_file())
    return path


@cache
def _encode_multistream_file():
    chapter = "[CHAPTER]\nTIMEBASE=1/1000\nSTART={}\nEND={}\ntitle={}\n"
    options = (
        f"{make_timed_video_input()} {make_timed_audio_input()} {make_timed_audio_input(layout='5.1(side)')} "
        "-i {} -i {} -map 0 -map 1 -map 2 "
        f"-map 3 -map 3 -map_metadata 4 -map_chapters 4 {H264} -c:a:0 flac -c:a:1 ac3 -c:s:0 srt -c:s:1 ass "
        "-metadata:s:v language=swe -metadata:s:a:0 language=jpn -metadata:s:a:1 language=deu "
        "-metadata:s:a:1 title=Commentary -metadata:s:s:0 language=eng -metadata:s:s:1 language=fra "
        "-disposition:a:0 0 -disposition:a:1 default+comment -disposition:s:1 forced "
        "-attach {} -metadata:s:t:0 mimetype=font/ttf -metadata:s:t:0 filename=font.ttf "
        "-attach {} -metadata:s:t:1 mimetype=image/jpeg -metadata:s:t:1 filename=cover.jpg {}"
    )
    with TemporaryDirectory() as directory:
        names = ("cues.srt", "tags.txt", "font.ttf", "cover.jpg", "out.mkv")
        subtitles, metadata, font, cover, output = (Path(directory) / name for name in names)
        subtitles.write_text(
            "1\n00:00:00,250 --> 00:00:00,750\nGrüße\n\n2\n00:00:01,250 --> 00:00:01,750\n<i>こんにちは</i>\n", "utf-8"
        )
        metadata.write_text(
            ";FFMETADATA1\ntitle=Film\n" + chapter.format(0, 1000, "One") + chapter.format(1000, 2000, "Two")
        )
        font.write_bytes(b"font file contents")
        write_media_file(cover, "-f lavfi -i testsrc=s=32x32 -frames:v 1")
        run_ffmpeg(options, subtitles, metadata, font, cover, output)
        return output.read_bytes()
