"""Small valid frames, and a way to run the commands that need no service."""
import json
import random
import struct
import subprocess

from tests.e2e.harness import CLIENT, Outcome, assert_no_sanitizer_report

DPX_HEADER = 2048


def timecode(frame, rate=24):
    """BCD for a count of frames since midnight."""
    seconds = frame // rate
    return int(f"{seconds // 3600 % 24:02}{seconds // 60 % 60:02}{seconds % 60:02}{frame % rate:02}", 16)


def dpx(width=16, height=8, bcd=0xFFFFFFFF, seed=0, pixels=None, transfer=2):
    """10-bit RGB."""
    pixels = pixels or random.Random(seed).randbytes(4 * width * height)
    header = bytearray(DPX_HEADER)
    struct.pack_into(">4sI8s5I", header, 0, b"SDPX", DPX_HEADER, b"V2.0", DPX_HEADER + len(pixels), 1, 1664, 384, 0)
    struct.pack_into(">2H2I", header, 768, 0, 1, width, height)
    struct.pack_into(">4B2HI", header, 800, 50, transfer, transfer, 10, 1, 0, DPX_HEADER)
    struct.pack_into(">I", header, 1920, bcd)
    return bytes(header) + pixels


def deep_exr(width=32, height=4):
    """Deep scan lines with one depth sample a pixel. oiiotool cannot make these."""
    window = struct.pack("<4i", 0, 0, width - 1, height - 1)
    attributes = [
        ("channels", "chlist", b"Z\0" + struct.pack("<4i", 2, 0, 1, 1) + b"\0"),
        ("compression", "compression", b"\0"),
        ("dataWindow", "box2i", window), ("displayWindow", "box2i", window), ("lineOrder", "lineOrder", b"\0"),
        ("pixelAspectRatio", "float", struct.pack("<f", 1)), ("screenWindowCenter", "v2f", bytes(8)),
        ("screenWindowWidth", "float", struct.pack("<f", 1)), ("type", "string", b"deepscanline"),
        ("version", "int", struct.pack("<i", 1)), ("chunkCount", "int", struct.pack("<i", height))]
    header = b"v/1\x01" + struct.pack("<I", 0x802) + b"".join(
        f"{name}\0{kind}\0".encode() + struct.pack("<I", len(value)) + value
        for name, kind, value in attributes) + b"\0"
    line = struct.pack(f"<3Q{width}i{width}f", *[4 * width] * 3, *range(1, width + 1), *range(width))
    table = [len(header) + 8 * height + y * (4 + len(line)) for y in range(height)]
    return header + struct.pack(f"<{height}Q", *table) + b"".join(struct.pack("<i", y) + line for y in range(height))


def shot(frames, name="shot/a.{:04}.dpx"):
    """Entries for trees.write: frames with running timecode, from 01:00:00:00 at frame 0."""
    return {name.format(frame): dpx(bcd=timecode(86400 + frame), seed=frame) for frame in frames}


def patched(data, offset, layout, *values):
    changed = bytearray(data)
    struct.pack_into(layout, changed, offset, *values)
    return bytes(changed)


def oiiotool(folder, arguments):
    subprocess.run(["oiiotool", *arguments.split()], cwd=folder, check=True)


def framewire(folder, *arguments, as_json=True, prefix=(), stdin=None, program=CLIENT):
    done = subprocess.run([*prefix, program, *arguments, *["--json"] * as_json], cwd=folder, capture_output=True,
                          text=True, input=stdin, timeout=60)
    assert_no_sanitizer_report(done.stderr)
    return Outcome(done.returncode, json.loads(done.stdout) if as_json else None, done.stdout, done.stderr)


def faults(outcome, key="problems"):
    return {problem["file"]: problem["kind"] for problem in outcome.report[key]}
