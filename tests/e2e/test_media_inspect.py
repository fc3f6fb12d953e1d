"""framewire inspect: sequences, damage, hostile headers and the report."""
import base64
import html.parser
import shutil
import struct
import subprocess

import pytest

from tests.e2e import trees
from tests.e2e.harness import CLIENT
from tests.e2e.pictures import deep_exr, dpx, faults, framewire, oiiotool, patched, shot, timecode

CAPPED = ["prlimit", f"--data={256 << 20}", "--cpu=5"]


@pytest.fixture(scope="module")
def layouts(tmp_path_factory):
    """One picture of each layout, as OpenImageIO writes it. They are noise, so that all of a file is picture."""
    folder = tmp_path_factory.mktemp("layouts")
    oiiotool(folder, "--pattern noise:type=uniform 101x67 3 -d half -o zip.exr --compression piz -o piz.exr "
                     "--compression dwab -o dwab.exr --compression none -o raw.exr "
                     "zip.exr zip.exr --siappend -o:all=1 parts.exr "
                     "zip.exr -otex mipmap.exr zip.exr -d uint10 -o ten.dpx -d uint12 -o twelve.dpx "
                     "-d uint8 -o eight.dpx -d uint16 -o sixteen.dpx -o strips.tif --tile 16 16 -o tiles.tif "
                     "-d half -o tiles.exr -d uint8 --attrib tiff:bigtiff 1 -o big.tif "
                     "zip.exr -d uint8 -o byte.png -o plain.jpg --attrib jpeg:progressive 1 -o passes.jpg")
    (folder / "deep.exr").write_bytes(deep_exr())
    return folder


def cut_copies(files, folder):
    for path in files:
        data = path.read_bytes()
        for label, length in (("byte", len(data) - 1), ("tenth", len(data) * 9 // 10), ("most", 40)):
            (folder / f"{path.stem}-{label}{path.suffix}").write_bytes(data[:length])


def test_describes_a_sequence(tmp_path):
    trees.write(tmp_path, shot([*range(1001, 1011), *range(1014, 1040)]) | {"shot/a.wav": 10, "shot/._a.1001.dpx": 4})
    outcome = framewire(tmp_path, "inspect", "shot").expect(1)
    [sequence] = outcome.report["sequences"]
    assert sequence == {
        "pattern": "shot/a.%04d.dpx", "first": 1001, "last": 1039, "count": 36, "missing": [[1011, 1013]],
        "bytes": 36 * 2560, "playback_bytes_per_second": 24 * 2560, "width": 16, "height": 8, "channels": "R,G,B",
        "depth": "10-bit", "compression": "uncompressed", "fps": 24,
        "timecode": {"first": "01:00:41:17", "last": "01:00:43:07"}}
    assert outcome.report["files"] == ["shot/._a.1001.dpx", "shot/a.wav"] and outcome.report["problems"] == []
    assert "missing 3 frames (1011-1013)" in framewire(tmp_path, "inspect", "shot", as_json=False).stdout


def test_dng_is_checked_and_other_formats_are_said_not_to_be(tmp_path):
    def directory(*fields):
        return struct.pack("<H", len(fields)) + b"".join(
            struct.pack("<2H2I", tag, 4, 1, value) for tag, value in fields) + bytes(4)

    # A thumbnail first, and the raw picture in a tile of its subdirectory.
    thumbnail = directory((254, 1), (256, 4), (257, 4), (258, 8), (273, 256), (279, 16), (330, 128))
    raw = directory((256, 16), (257, 16), (258, 16), (262, 32803), (324, 272), (325, 512))
    dng = ((b"II*\0\x08\0\0\0" + thumbnail).ljust(128, b"\0") + raw).ljust(784, b"\0")
    trees.write(tmp_path, {"s/a.1.dng": dng, "s/a.2.dng": dng, "s/b.1.ari": 100, "s/b.2.ari": 50})
    text = framewire(tmp_path, "inspect", "s", "--report", "r.html", as_json=False).expect(0).stdout
    assert "Checked only for being non-empty: 2 frames" in text and "no damaged frames" not in text
    assert "non-empty</dt><dd>2 frames" in (tmp_path / "r.html").read_text()
    trees.write(tmp_path, {"s/a.2.dng": dng[:-1]})
    assert faults(framewire(tmp_path, "inspect", "s").expect(1)) == {"s/a.2.dng": "truncated"}


def test_names_each_kind_of_bad_frame(tmp_path):
    frames = shot(range(1, 21))
    frames["shot/a.0003.dpx"] = b""
    frames["shot/a.0005.dpx"] = frames["shot/a.0005.dpx"][:-1]
    frames["shot/a.0007.dpx"] = bytes(2560)
    frames["shot/a.0009.dpx"] = dpx(width=32, bcd=timecode(86409))
    frames |= {f"shot/a.{frame:04}.dpx": dpx(bcd=timecode(90000 + frame)) for frame in range(15, 21)}
    trees.write(tmp_path, frames)
    assert faults(framewire(tmp_path, "inspect", "shot").expect(1)) == {
        "shot/a.0003.dpx": "empty", "shot/a.0005.dpx": "truncated", "shot/a.0007.dpx": "bad_header",
        "shot/a.0009.dpx": "format_change", "shot/a.0015.dpx": "timecode_break"}


def test_the_same_fault_in_17000_frames_is_one_line(tmp_path):
    for frame in range(1, 17001):
        (tmp_path / f"a.{frame:05}.dpx").write_bytes(b"junk")
    text = framewire(tmp_path, "inspect", ".", as_json=False).expect(1).stdout
    assert "1 problem:" in text and "bad header: 17000 frames (1-17000)" in text
    assert len(framewire(tmp_path, "inspect", ".").report["problems"]) == 17000


def test_every_layout_passes_whole_and_is_named_when_cut(layouts, tmp_path):
    whole = framewire(layouts, "inspect", ".", "--deep").expect(0)
    assert len(whole.report["stills"]) == 18 and whole.report["warnings"] == []
    cut_copies(layouts.iterdir(), tmp_path)
    assert faults(framewire(tmp_path, "inspect", ".").expect(1)) == {p.name: "truncated" for p in tmp_path.iterdir()}


def test_public_samples_pass_whole_and_are_named_when_cut(samples, tmp_path):
    report = framewire(samples, "inspect", "frames", "--deep").expect(0).report
    assert [sequence["count"] for sequence in report["sequences"]] == [13, 8]
    assert {one.get("file") for one in report["sequences"] + report["stills"] if one["timecode"]} == {
        "frames/dpx/rgb12_packed_be_scan_4300x64.dpx", "frames/dpx/y10_be_lasergraphics_9x4.dpx",
        "frames/dpx/y10_be_scanity_9x4.dpx"}
    cut_copies([p for p in (samples / "frames").rglob("*") if p.suffix in (".dpx", ".cin", ".exr", ".tif", ".tiff")],
               tmp_path)
    assert faults(framewire(tmp_path, "inspect", ".").expect(1)) == {p.name: "truncated" for p in tmp_path.iterdir()}


def test_a_render_that_died_is_truncated(layouts, tmp_path):
    data = (layouts / "raw.exr").read_bytes()
    table = len(data) - 67 * (8 + 8 + 101 * 3 * 2)
    (tmp_path / "died.exr").write_bytes(data[:table] + bytes(67 * 8) + data[table + 67 * 8:])
    assert faults(framewire(tmp_path, "inspect", ".").expect(1)) == {"died.exr": "truncated"}


def test_jpeg_and_png_end_at_their_own_mark(layouts, tmp_path):
    jpeg, png = (layouts / "plain.jpg").read_bytes(), (layouts / "byte.png").read_bytes()
    thumbnail = jpeg[:2] + b"\xff\xe9" + struct.pack(">H", len(jpeg) + 2) + jpeg
    trees.write(tmp_path, {"trailer.jpg": jpeg + b"camera", "trailer.png": png + b"editor",
                           "nested.jpg": thumbnail + jpeg[2:], "thumbnail.jpg": thumbnail,
                           "sized.jpg": (thumbnail + jpeg[2:-99]).ljust(2 * len(jpeg) + 4, b"\0"),
                           "sized.png": png[:99].ljust(len(png), b"\0")})
    outcome = framewire(tmp_path, "inspect", ".").expect(1)
    assert faults(outcome) == dict.fromkeys(["thumbnail.jpg", "sized.jpg", "sized.png"], "truncated")


def test_only_deep_finds_damage_inside_the_picture(layouts, tmp_path):
    data = (layouts / "zip.exr").read_bytes()
    (tmp_path / "a.exr").write_bytes(data[:5000] + bytes(200) + data[5200:])
    (tmp_path / "b.bmp").write_bytes(b"not a picture")
    framewire(tmp_path, "inspect", ".").expect(0)
    assert faults(framewire(tmp_path, "inspect", ".", "--deep").expect(1)) == {
        "a.exr": "undecodable", "b.bmp": "bad_header"}


@pytest.mark.unsanitized
def test_absurd_headers_and_ranges_are_answered_under_a_memory_cap(layouts, tmp_path):
    exr = (layouts / "zip.exr").read_bytes()
    window = exr.index(b"dataWindow\0box2i\0") + 21
    trees.write(tmp_path, {
        "bad/wide.dpx": patched(dpx(), 772, ">2I", 2**32 - 1, 2**32 - 1),
        "bad/large.dpx": patched(dpx(), 772, ">2I", 10**6, 10**6),
        "bad/far.dpx": patched(patched(dpx(), 4, ">I", 2**32 - 2), 808, ">I", 2**32 - 2),
        "bad/wide.exr": patched(exr, window, "<4i", -2**31, -2**31, 2**31 - 1, 2**31 - 1),
        "bad/field.exr": patched(exr, window - 4, "<I", 2**32 - 1),
        "bad/far.tif": b"II*\0" + struct.pack("<I", 2**32 - 1),
        "bad/many.tif": b"II+\0" + struct.pack("<2H2Q", 8, 0, 16, 2**63),
        "bad/loop.tif": b"II*\0" + struct.pack("<IHI", 8, 0, 8),
    } | shot(range(1, 4), "a.{}.ari"))
    assert len(faults(framewire(tmp_path, "inspect", "bad", "--deep", prefix=CAPPED).expect(1))) == 8
    outcome = framewire(tmp_path, "inspect", "a.#.ari", "--frames", "1-2000000000", prefix=CAPPED).expect(1)
    assert outcome.report["sequences"][0]["missing"] == [[4, 2000000000]]


def test_works_from_headers_alone_without_its_helper(tmp_path):
    trees.write(tmp_path, shot(range(3)))
    outcome = framewire(tmp_path, "inspect", "shot", program=shutil.copy(CLIENT, tmp_path)).expect(0)
    assert outcome.report["sequences"][0]["width"] == 16
    assert "framewire-image" in outcome.report["warnings"][0]["message"]


def test_neither_program_links_an_image_library():
    for program in (CLIENT, CLIENT.with_name("framewired")):
        libraries = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
        assert "libc.so" in libraries and "OpenImageIO" not in libraries and "OpenEXR" not in libraries


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag, attribute):
        return [attributes[attribute] for name, attributes in self.elements if name == tag]


def test_the_report_is_self_contained_and_names_stay_text(tmp_path):
    trees.write(tmp_path, shot([1, 2, 3, 7, 8], "in/<b>&.{:04}.dpx") | {"in/<b>&.0009.dpx": b"", "in/<b>&.dpx": dpx()})
    framewire(tmp_path, "inspect", "in", "--report", "page.html").expect(1)
    page = Page(tmp_path / "page.html")
    assert "in/<b>&.%04d.dpx" in page.text and "in/<b>&.dpx" in page.text and "01:00:00:01 to 01:00:00:08" in page.text
    assert not {"b", "script", "link", "a"} & {tag for tag, _ in page.elements}
    assert [source[:27] for source in page.all("img", "src")] == ["data:image/jpeg;base64,/9j/"] * 4
    assert page.all("rect", "class") == ["good", "gap", "good", "bad"]


def test_log_and_linear_mid_grey_are_shown_as_mid_grey(tmp_path):
    code = 470
    trees.write(tmp_path, {"in/log.dpx": dpx(pixels=struct.pack(">I", code * 0x401004) * 128, transfer=1)})
    oiiotool(tmp_path, "--pattern constant:color=0.18,0.18,0.18 16x8 3 -d half -o in/linear.exr")
    framewire(tmp_path, "inspect", "in", "--report", "page.html").expect(0)
    sources = Page(tmp_path / "page.html").all("img", "src")
    assert len(sources) == 2
    for source in sources:
        (tmp_path / "small.jpg").write_bytes(base64.b64decode(source.split(",")[1]))
        oiiotool(tmp_path, "small.jpg -o small.ppm")
        assert 112 <= (tmp_path / "small.ppm").read_bytes()[-1] <= 124


def test_a_report_never_takes_the_place_of_a_frame(tmp_path):
    trees.write(tmp_path, shot([1, 2]))
    framewire(tmp_path, "inspect", "--report", "shot/a.0001.dpx", "shot/a.0002.dpx").expect(2)
    framewire(tmp_path, "inspect", "--report", "nowhere/page.html", "shot").expect(4)
