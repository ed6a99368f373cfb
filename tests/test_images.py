import io

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageCms

import core
from core.data import images
from core.data.framing import Framing

from .toys import noise

RED, BLUE = (200, 30, 40), (20, 60, 220)


def two_colours():
    picture = Image.new("RGB", (96, 64), BLUE)
    picture.paste(RED, (0, 0, 48, 64))
    return picture


def saved(picture, format, **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def pixels(content):
    return (core.load_image(content, keep_size=True).permute(1, 2, 0) * 255).round().numpy()


@pytest.mark.parametrize("format", images.FORMATS)
def test_every_format(format):
    seen = pixels(saved(two_colours(), format))
    np.testing.assert_allclose([seen[32, 10], seen[32, 86]], [RED, BLUE], atol=6)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_rotation_is_applied_exactly_once(format):
    exif = Image.Exif()
    exif[0x0112] = 6  # Turn a quarter clockwise to view.
    seen = pixels(saved(two_colours(), format, exif=exif.tobytes()))
    assert seen.shape == (96, 64, 3)
    np.testing.assert_allclose([seen[10, 32], seen[86, 32]], [RED, BLUE], atol=6)


@pytest.mark.parametrize(
    ("mode", "format"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("LAB", "TIFF")]
)
def test_other_colour_modes(mode, format):
    picture = two_colours().quantize() if mode == "P" else two_colours().convert(mode)
    np.testing.assert_allclose(pixels(saved(picture, format))[32, 10], RED, atol=4)


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_sixteen_bit_grey(format):
    values = np.array([[0, 257 * 100, 65535]], np.uint16)
    assert pixels(saved(Image.fromarray(values), format))[0, :, 1].tolist() == [0, 100, 255]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (np.array([[0, 100 / 255, 1]], np.float32), {}),
        (np.array([[0, 257 * 100, 65535]], ">u2"), {"byteorder": ">"}),
        (np.array([[65535, 257 * 155, 0]], np.uint16), {"photometric": "miniswhite"}),
        (
            np.array([[0, 257 * 100, 65535]], np.uint16)[..., None].repeat(3, 2),
            {"photometric": "rgb"},
        ),
    ],
)
def test_deep_tiffs(values, options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    assert pixels(file.getvalue())[0, :, 1].tolist() == [0, 100, 255]


@pytest.mark.parametrize(
    "values",
    [
        np.uint16([[0, 16383]]),
        np.full((2, 5, 3), 255, np.uint16),
        np.int16([[-1000, 30000]]),
        np.float32([[0, 255]]),
        np.int32([[0, 2**20]]),
    ],
)
def test_a_deep_tiff_without_a_known_white_is_refused(values):
    tifffile.imwrite(file := io.BytesIO(), values)
    with pytest.raises(core.InputError, match="which is white"):
        pixels(file.getvalue())


def test_transparency_lies_on_white():
    palette = Image.new("P", (2, 2))
    palette.putpalette(RED)
    for content in (
        saved(Image.new("RGBA", (2, 2), (*RED, 0)), "PNG"),
        saved(Image.new("LA", (2, 2), (0, 0)), "PNG"),
        saved(Image.new("RGB", (2, 2), RED), "PNG", transparency=RED),
        saved(palette, "GIF", transparency=0),
    ):
        assert (pixels(content) == 255).all()
    assert (
        pixels(saved(Image.new("RGBA", (2, 2), (0, 0, 0, 128)), "PNG"))[0, 0].tolist() == [127] * 3
    )


def test_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")
    np.testing.assert_allclose(
        pixels(saved(two_colours(), "PNG", icc_profile=swapped))[0, 0], RED[::-1], atol=1
    )
    assert pixels(saved(two_colours(), "PNG", icc_profile=b"junk"))[0, 0].tolist() == list(RED)


def test_a_saved_image_comes_back_unchanged(tmp_path):
    image = noise(3, 224, 224)
    for name in ("ЁЖ 猫.PNG", "a.tiff", "a.bmp", "a.webp"):
        core.save_image(image, tmp_path / name)
        assert torch.equal(core.load_image(tmp_path / name), image)


def test_framing_agrees_with_timm():
    from timm.data import create_transform

    from core.data.builtin import gallery

    content = gallery().samples[10].read()
    transform = create_transform(
        224, interpolation="bicubic", crop_pct=0.95, mean=(0,) * 3, std=(1,) * 3
    )
    theirs = transform(Image.open(io.BytesIO(content)).convert("RGB"))
    # timm crops on whole pixels, so the two are up to half a pixel apart.
    errors = [
        (Framing(crop=crop).load("", content) - theirs).abs().mean() for crop in (0.93, 0.95, 0.97)
    ]
    assert errors[1] < 0.75 * min(errors[0], errors[2])
    assert torch.equal(core.load_image(content), core.load_image(content, "resnet18.a1_in1k"))


def test_fifty_megapixels():
    image = core.load_image(
        saved(two_colours().resize((8660, 5774), Image.Resampling.NEAREST), "JPEG")
    )
    assert image.shape == (3, 224, 224)
    np.testing.assert_allclose(image[:, 100, 20] * 255, RED, atol=3)


@pytest.mark.parametrize("format", images.FORMATS)
def test_a_cut_off_file_is_named(format, tmp_path):
    content = saved(images.to_picture(noise(3, 128, 128)), format)
    (tmp_path / "half.img").write_bytes(content[: len(content) // 2])
    with pytest.raises(core.InputError, match=r"half\.img.*cut off"):
        core.load_image(tmp_path / "half.img")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"%PDF-1.7", "not a JPEG"),
        (saved(Image.new("1", (11_000, 11_000)), "PNG"), "120 megapixels"),
        (saved(Image.new("1", (14_000, 14_000)), "PNG"), "120 megapixels"),
        (None, "cannot be opened"),
    ],
    ids=["empty", "pdf", "large", "bomb", "missing"],
)
def test_bad_files_are_named_with_the_cause(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "bad.png").write_bytes(content)
    with pytest.raises(core.InputError, match=rf"bad\.png.*{cause}"):
        core.load_image(tmp_path / "bad.png")
