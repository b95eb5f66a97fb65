import struct

import numpy as np
import pytest
from PIL import Image, ImageDraw

from minnn.data import load_digit, mnist

HEIGHT, WIDTH = 180, 240
DOWN, ACROSS = np.mgrid[:HEIGHT, :WIDTH]
UNEVEN = 0.55 + 0.3 * ACROSS / WIDTH + np.random.default_rng(0).normal(0, 0.01, DOWN.shape)
PAPERS = {
    "uneven": UNEVEN,
    "ruled": UNEVEN * np.where((DOWN + ACROSS // 20) % 35 < 2, 0.5, 1),
    "squared": UNEVEN * np.where((DOWN % 35 < 2) | (ACROSS % 35 < 2), 0.6, 1),
    "tilted": UNEVEN * np.where((ACROSS + DOWN // 12) % 47 < 2, 0.6, 1),
    "shadow": UNEVEN * np.where(ACROSS + DOWN // 2 > 200, 0.5, 1),
    "on a table": np.where((abs(ACROSS - 120) > 105) | (abs(DOWN - 90) > 80), 0.15, UNEVEN),
    "specked": np.where((abs(ACROSS - 30) < 3) & (abs(DOWN - 150) < 3), 0, UNEVEN),
}


def seven(left=130, top=25, pen=9):
    """How much ink each pixel has. No flip or turn leaves this shape the same."""
    picture = Image.new("L", (WIDTH, HEIGHT))
    corners = [(left, top), (left + 60, top), (left + 20, top + 90)]
    draw, radius = ImageDraw.Draw(picture), pen // 2
    draw.line(corners, 255, pen)
    for x, y in corners:  # a pen's tip is round
        draw.ellipse([x - radius, y - radius, x + radius, y + radius], 255)
    return np.asarray(picture) / 255


def grey(values):
    return Image.fromarray((values.clip(0, 1) * 255).astype(np.uint8))


@pytest.fixture
def load(tmp_path):
    def save_and_load(picture, name="digit.png", **options):
        picture.save(tmp_path / name, **options)
        return load_digit(tmp_path / name).numpy()

    return save_and_load


@pytest.fixture
def is_the_seven(load):
    twin = load(grey(seven(90, 45)))
    # Centring moves by whole pixels, and may round either way.
    twins = [np.roll(twin, step).ravel() for step in (-1, 0, 1)]
    return lambda digit, least=0.95: np.corrcoef(digit.ravel(), twins)[0, 1:].max() > least


def test_the_digit_is_light_fits_twenty_pixels_and_is_centred_by_mass(load):
    digit = load(grey(1 - seven()))
    assert (digit.shape, digit.dtype, digit.min(), digit.max()) == ((1, 28, 28), np.float32, 0, 1)
    assert digit[0].any(axis=1).sum() == 20
    assert 0.05 < digit.mean() < 0.2
    for axis in np.indices((28, 28)):
        assert np.average(axis, weights=digit[0]) == pytest.approx(14, abs=0.5)


@pytest.mark.parametrize("paper", PAPERS)
def test_the_paper_makes_no_difference(load, is_the_seven, paper):
    assert is_the_seven(load(grey(PAPERS[paper] * (1 - 0.7 * seven()))))


@pytest.mark.parametrize("paper", PAPERS)
def test_paper_alone_is_blank(load, paper):
    with pytest.raises(ValueError, match="digit.png looks blank"):
        load(grey(PAPERS[paper]))


@pytest.mark.parametrize(("mode", "colour"), [("L", 0), ("L", 255), ("RGBA", 0), ("I;16", 0)])
def test_one_colour_is_blank(load, mode, colour):
    with pytest.raises(ValueError, match="blank"):
        load(Image.new(mode, (30, 20), colour))


@pytest.mark.parametrize("ink", ["black", "white", "red"])
def test_ink_on_nothing_is_found(load, is_the_seven, ink):
    picture = Image.new("RGB", (WIDTH, HEIGHT), ink)
    picture.putalpha(grey(seven()))
    assert is_the_seven(load(picture))


def test_deep_and_palette_pictures_are_read(load, is_the_seven):
    photo = UNEVEN * (1 - 0.7 * seven())
    assert is_the_seven(load(Image.fromarray((photo * 65535).astype(np.uint16))))
    assert is_the_seven(load(grey(photo).convert("RGB").quantize(32)))


def test_a_twelve_megapixel_photo_is_turned_as_its_exif_says(load, is_the_seven):
    exif = Image.Exif()
    exif[0x0112] = 6
    photo = grey(UNEVEN * (1 - 0.7 * seven())).transpose(Image.Transpose.ROTATE_90)
    assert is_the_seven(load(photo.resize((3000, 4000), 0), "photo.jpg", exif=exif))


@pytest.mark.parametrize("name", ["photo.jpg", "photo.png", "photo.tiff", "photo.webp"])
def test_every_exif_orientation_is_undone(load, is_the_seven, name):
    turns = "FLIP_LEFT_RIGHT ROTATE_180 FLIP_TOP_BOTTOM TRANSPOSE ROTATE_90 TRANSVERSE ROTATE_270"
    for orientation, turn in enumerate(turns.split(), 2):
        exif = Image.Exif()
        exif[0x0112] = orientation
        stored = grey(1 - seven()).transpose(Image.Transpose[turn])
        assert is_the_seven(load(stored, name, exif=exif)), turn


def test_a_resolution_stored_as_text_does_not_stop_the_turn(load, is_the_seven):
    tags = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    stored = grey(1 - seven()).transpose(Image.Transpose.ROTATE_90)
    assert is_the_seven(load(stored, "photo.jpg", exif=exif))


@pytest.mark.filterwarnings("error")
def test_a_200_megapixel_photo_is_read_and_a_far_larger_one_refused(load, is_the_seven, tmp_path):
    assert is_the_seven(load(grey(1 - seven()).resize((16320, 12240), 0), "photo.jpg"))
    path, size = tmp_path / "photo.jpg", struct.pack(">HH", 12240, 16320)
    path.write_bytes(path.read_bytes().replace(size, struct.pack(">HH", 60000, 60000), 1))
    with pytest.raises(ValueError, match="too large"):
        load_digit(path)
    assert Image.MAX_IMAGE_PIXELS < 100_000_000  # Pillow's own limit is back


def on_a_desk(sheet, tilt, desk, side):
    photo, sheet = Image.new("L", (side, side * 3 // 4), desk), grey(sheet)
    outline = Image.new("L", sheet.size, 255).rotate(tilt, expand=True)
    photo.paste(sheet.rotate(tilt, Image.Resampling.BILINEAR, expand=True), (30, 10), outline)
    return photo


@pytest.mark.parametrize("paper", ["uneven", "ruled"])
@pytest.mark.parametrize(
    ("tilt", "desk", "side"), [(0, 40, 400), (0, 100, 640), (15, 70, 400), (-25, 20, 640)]
)
def test_a_sheet_on_a_darker_desk_is_not_taken_for_ink(load, is_the_seven, paper, tilt, desk, side):
    digit = load(on_a_desk(PAPERS[paper] * (1 - 0.7 * seven()), tilt, desk, side))
    assert is_the_seven(digit, 0.9)  # straightening changes the proportions a little
    with pytest.raises(ValueError, match="blank|several marks"):
        load(on_a_desk(PAPERS[paper], tilt, desk, side))


def test_a_solid_patch_is_refused(load):
    patch = (abs(ACROSS - 120) ** 4 + abs(DOWN - 90) ** 4 < 20**4).astype(float)
    with pytest.raises(ValueError, match="too solid"):
        load(grey(1 - patch))


def test_a_slate_on_a_lighter_desk_is_not_taken_for_ink(load, is_the_seven):
    assert is_the_seven(load(on_a_desk(0.1 + 0.8 * seven(), 10, 200, 500)))


def test_a_thick_light_digit_is_not_taken_for_a_sheet(load):
    images = mnist()[1][0].numpy()
    for image in images[[68, 95, 128, 200, 226, 257, 450, 513, 1114], 0]:
        digit = load(grey(image))[0]
        assert np.corrcoef(digit.ravel(), image.ravel())[0, 1] > 0.8


def test_both_halves_of_a_broken_three_are_read(load):
    three = Image.new("L", (WIDTH, HEIGHT))
    for top in (30, 85):
        ImageDraw.Draw(three).arc((90, top, 150, top + 60), -130, 130, 255, 7)
    digit = load(grey(1 - np.asarray(three) / 255 * (abs(DOWN - 88) > 12)))[0]
    assert digit.any(axis=0).sum() < 13  # one half alone would be 20 pixels wide
    assert np.count_nonzero(np.diff(digit.max(axis=1) > 0.5)) == 4  # two pieces, with two ends each


@pytest.mark.parametrize("left", [85, 165])
def test_two_digits_are_refused_whether_close_or_far_apart(load, left):
    with pytest.raises(ValueError, match="several marks"):
        load(grey(1 - np.maximum(seven(10), seven(left))))


def test_a_thin_pen_and_a_close_crop_give_the_same_digit(load, is_the_seven):
    assert is_the_seven(load(grey(1 - seven(pen=1))))
    assert is_the_seven(load(grey(1 - seven()).crop(grey(seven()).getbbox())))


def test_a_stroke_that_does_not_join_is_kept(load, is_the_seven):
    assert is_the_seven(load(grey(1 - seven() * (abs(DOWN - 70) > 2))))


def test_a_row_of_digits_is_refused(load):
    row = grey(1 - np.max([seven(left) for left in (5, 75, 145)], axis=0))
    with pytest.raises(ValueError, match="too wide"):
        load(row.resize((400, 150)))


def test_a_file_that_is_no_picture_is_named(tmp_path):
    path = tmp_path / "digit.png"
    grey(UNEVEN).save(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="digit.png is damaged"):
        load_digit(path)
    path.write_text("7")
    with pytest.raises(ValueError, match="digit.png is not a picture"):
        load_digit(path)
