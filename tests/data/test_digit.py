import numpy as np
import pytest
from PIL import Image, ImageDraw

from minnn.data import load_digit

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
    return lambda digit: np.corrcoef(digit.ravel(), twins)[0, 1:].max() > 0.95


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
