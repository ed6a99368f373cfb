"""The presentation's five steps. Every sentence follows from what was computed."""

from collections.abc import Callable
from string.templatelib import Template

from torch import Tensor

from core.data.images import to_png
from core.data.pictures import data_url
from core.data.pixels import is_photo_sized
from core.inside.differences import amplification, amplified
from core.pipeline.scene import Scene
from core.teaching.presentation import Presentation

from . import palette
from .text import mark, show_html

_WIPE_SCRIPT = Template("""<script>window.moveWipe ??= ({ target }) =>
  target.closest(".wipe")?.style.setProperty("--at", `${target.value}%`);
// A slider that kept the focus would swallow the clicker's keys.
window.leaveWipe ??= ({ target }) => target.closest(".wipe") && target.blur();
document.addEventListener("input", window.moveWipe);
document.addEventListener("pointerup", window.leaveWipe)</script>""")


def photo(presentation: Presentation) -> None:
    scene = presentation.scene.untouched
    is_right = scene.is_right("clean")
    _slide(
        "A computer looks at a picture" if is_right else "The computer gets this picture wrong",
        _image(scene.view("clean").image, "The picture"),
        _prediction("The computer says", scene, "clean"),
        t"<p>It has learned from many examples to name what it sees.</p>"
        if is_right
        else t"<p>It should say {_truth(scene)}. Choose another picture below.</p>",
    )


def attack(presentation: Presentation) -> None:
    scene = presentation.scene.undefended
    clean, attacked = scene.view("clean").image, scene.view("attacked").image
    gain = amplification(attacked - clean)
    pattern = _image(amplified(attacked - clean, gain), "The hidden pattern")
    _slide(
        "The attack failed this time" if scene.is_right("attacked") else "A faint pattern fools it",
        _wipe(clean, attacked, "Untouched", "Attacked"),
        _prediction("Untouched", scene, "clean"),
        _prediction("Attacked", scene, "attacked"),
        t'<div class="aside">{pattern}<p>An attacker added this pattern, shown {gain} times '
        t"stronger here. Drag across the picture and try to spot it.</p></div>",
    )


def defense(presentation: Presentation) -> None:
    scene = presentation.scene
    recovered, harmed = scene.is_right("defended_attacked"), not scene.is_right("defended_clean")
    after = (
        "The picture gets a little blurred, and most of the pattern is lost."
        if recovered
        else "Here, cleaning loses so much detail that even the untouched picture is misnamed."
        if harmed
        else "Here, enough of the pattern got through. No cleaning works every time."
    )
    _slide(
        "Cleaning brings the answer back" if recovered else "Cleaning is not enough here",
        _wipe(
            scene.view("attacked").image,
            scene.view("defended_attacked").image,
            "Attacked",
            "Cleaned",
        ),
        _prediction("Attacked", scene, "attacked"),
        _prediction("Attacked, then cleaned", scene, "defended_attacked"),
        t"<p>We redraw the picture from simple pieces before the computer sees it. {after}</p>",
    )


def tradeoff(presentation: Presentation) -> None:
    names = ("Very harsh cleaning", "Harsh", "Medium", "Gentle", "No cleaning")
    scenes = presentation.strengths
    cards = [
        t"<div><h3>{name}</h3>{_image(scene.view('defended_attacked').image, name)}"
        t"{_prediction('With no attack', scene, 'defended_clean', sure=False)}"
        t"{_prediction('Under attack', scene, 'defended_attacked', sure=False)}</div>"
        for name, scene in zip(names, scenes, strict=True)
    ]
    working = sum(s.is_right("defended_clean") and s.is_right("defended_attacked") for s in scenes)
    can_lose = not all(scene.is_right("defended_clean") for scene in scenes[:-1])
    is_tradeoff = can_lose and scenes[-1].is_right("clean") and not scenes[-1].is_right("attacked")
    headline = (
        "Too much cleaning loses the picture; too little keeps the attack"
        if is_tradeoff
        else "How hard should we clean?"
    )
    show_html(
        t'<h2 class="headline">{headline}</h2>'
        t'<div class="strengths">{cards}</div><p class="moral">For this picture, '
        t"{working or 'none'} "
        t"of these {len(scenes)} {'gets' if working < 2 else 'get'} both answers right.</p>"
    )


def adaptive(presentation: Presentation) -> None:
    scene = presentation.adaptive
    if not scene.is_right("defended_clean"):
        headline, moral = (
            "The cleaning has already failed",
            "It misnames even the untouched picture.",
        )
    elif scene.is_right("defended_attacked"):
        headline, moral = "The cleaning held this time", "A more patient attacker may yet get past."
    else:
        headline = "An attacker who knows the cleaning gets past it"
        moral = "So test every defense against someone who knows it."
    _slide(
        headline,
        _wipe(scene.view("clean").image, scene.view("attacked").image, "Untouched", "New attack"),
        _prediction("First attack, then cleaned", presentation.scene, "defended_attacked"),
        _prediction("New attack, then cleaned", scene, "defended_attacked"),
        t"<p>The new pattern is just as faint, but it is made to survive the cleaning. {moral}</p>",
    )


SLIDES: dict[str, Callable[[Presentation], None]] = {
    "Picture": photo,
    "Attack": attack,
    "Defense": defense,
    "Tradeoff": tradeoff,
    "Smarter attack": adaptive,
}


def _slide(headline: str, picture: Template, *beside: Template) -> None:
    show_html(
        t'<h2 class="headline">{headline}</h2>'
        t'<div class="slide">{picture}<div>{list(beside)}</div></div>{_WIPE_SCRIPT}',
        unsafe_allow_javascript=True,
    )


def _truth(scene: Scene) -> str:
    return f"“{scene.classifier.classes.name(scene.label)}”"


def _image(image: Tensor, alt: str) -> Template:
    style = None if is_photo_sized(image.shape) else t' style="image-rendering:pixelated"'
    return t'<img src="{data_url(to_png(image), "png")}" alt="{alt}"{style}>'


def _wipe(before: Tensor, after: Tensor, left: str, right: str) -> Template:
    return (
        t'<div class="wipe">{_image(before, left)}{_image(after, right)}'
        t"<span>{left}</span><span>{right}</span>"
        t'<input type="range" value="50" aria-label="Wipe between {left} and {right}"></div>'
    )


def _prediction(title: str, scene: Scene, name: str, sure: bool = True) -> Template:
    view, is_right = scene.view(name), scene.is_right(name)
    confidence = t"<small>{float(view.probabilities.max()):.0%} sure</small>" if sure else None
    return (
        t'<div class="answer" '
        t'style="--colour:{palette.CLEAN if "clean" in name else palette.ATTACKED}">'
        t"<small>{title}</small><b>{mark(is_right)} "
        t"{scene.class_name(name)}</b>{confidence}</div>"
    )
