"""Your own defense. Try it with: defenselab --plugin examples/blur_defense.py:blur"""

from torchvision.transforms.v2.functional import gaussian_blur


def blur(images, sigma=1.0):
    """Smooths the image with a Gaussian."""
    side = min(2 * round(3 * sigma) + 1, 2 * min(images.shape[2:]) - 1)
    return gaussian_blur(images, side, sigma)


blur.parameters = {
    "sigma": {
        "label": "Width",
        "help": "The Gaussian's standard deviation, in pixels.",
        "stops": [0.5, 1, 1.5, 2, 3, 4],
    }
}
