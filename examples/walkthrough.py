# %% [markdown]
# # A walk through the Python API
# Run this as a script, or cell by cell in an editor that reads `# %%`, such as VS Code or Spyder.

# %% A classifier takes pixels in [0, 1], and a file becomes such pixels.
import io

from defenselab import core
from PIL import Image
from skimage import data

MODEL = "resnet18.a1_in1k"  # Small, so that this takes under a minute. The default is ResNet-50.
model = core.load_classifier(MODEL)
Image.fromarray(data.coffee()).save(file := io.BytesIO(), "PNG")
image = core.load_image(file.getvalue(), model)  # A path works too.
print("clean:", model.classes.name(int(model(image[None]).argmax())))

# %% A defense is a function from images to images, named by a spec.
defend = core.build_defense("cp:rank=60")
cleaned = defend(image)
print(f"CP changes the image by {(cleaned - image).norm() / image.norm():.0%}")

# %% `evaluate` gives a row for each image, attack, defense and threat. Pass a folder for your own.
rows = core.evaluate(
    "gallery", MODEL, ["none", "pgd"], ["none", "cp:rank=60"], threat=["grey", "white"], limit=4
)
print(rows[["image", "attack", "defense", "threat", "correct"]].head())

# %% `summarize` adds 95% intervals. The attacker who knows the defense does far better.
table = core.summarize(rows)
print(table[["defense", "attack", "threat", "accuracy", "accuracy_low", "accuracy_high"]])


# %% Your own defense is a function and its parameters. It then has a spec like any other.
def posterize(images, levels=8):
    """Rounds each colour to a few levels."""
    return (images * (levels - 1)).round() / (levels - 1)


posterize.parameters = {"levels": {"stops": [2, 4, 8, 16]}}
core.register_defense(posterize)

# %% An audit attacks it in many ways, and checks that those attacks were strong enough to believe.
audit = core.audit("posterize:levels=8", model=MODEL, limit=2, surrogate="resnet18.tv_in1k")
print("worst case:", audit.worst_case)
for check in audit.checks:
    print(f"{check.status}: {check.title}")
