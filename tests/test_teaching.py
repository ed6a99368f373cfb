import re
from string import Template

import pytest

from core.attacks.attacker import Attacker
from core.cli import main
from core.compute.progress import silent
from core.data.pictures import gallery_pictures
from core.defenses.base import Defense
from core.pipeline.setup import Setup
from core.teaching.glossary import glossary, with_definitions
from core.teaching.lessons import lessons
from core.teaching.placeholders import FACTS, facts
from core.teaching.presentation import METHODS, Presentation

MINE = """+++
title = "Mine"
defense = "jpeg:quality=$quality"
show = ["clean"]
judge = "defended_clean"
controls.quality = { label = "Quality", start = "Low", options = { Low = "5", High = "95" } }
+++
Hello.
## If right
$truth
## If wrong
$defended_clean
"""


def at_once(key, compute):
    return compute(silent)


def test_every_lesson_fills_every_placeholder(model):
    found, problems = lessons()
    assert (len(found), problems) == (8, [])
    known = facts(
        found["random-noise"].scenes(
            at_once, Setup(model=model, draws=1), found["random-noise"].start
        )
    )
    for lesson in found.values():
        assert 1 <= len(lesson.controls) <= 3
        for outcome in ("if right", "if wrong"):
            assert Template(lesson.text[outcome]).get_identifiers()
    assert set(known) == FACTS
    assert known["levels"] == "8"
    assert re.fullmatch(r"\d+% \(\d+–\d+%\)", known["attacked_accuracy"])


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (MINE.encode(), None),
        (MINE.replace("\n", "\r\n").encode("utf-8-sig"), None),
        (MINE.replace("+++", "").encode(), "between two lines"),
        (MINE.replace('"95"', '"950"').encode(), "quality must be"),
        (MINE.replace('start = "Low"', 'start = "Lo"').encode(), "must start at one"),
        (MINE.replace("$truth", "$truht").encode(), "$truht"),
        (MINE.replace("title", "titel").encode(), "titel"),
        (MINE.replace("judge =", "#").encode(), "judge is missing"),
        (MINE.replace("judge =", "photo = 99\njudge =").encode(), "1 to 20"),
        (MINE.replace("judge =", 'at_least = "50%"\njudge =').encode(), "such as 0.5"),
        (MINE.replace("## If right", "$truth\n## If right").encode(), "known only under"),
        (MINE.replace("## If wrong", "").encode(), "If wrong"),
        (MINE.replace('"Mine"', "“Mine”").encode(), "line"),
    ],
)
def test_a_teachers_lesson_is_added_or_its_mistake_named(content, problem, tmp_path, monkeypatch):
    (tmp_path / "10-mine.md").write_bytes(content)
    monkeypatch.setenv("DEFENSELAB_LESSONS", str(tmp_path))
    found, problems = lessons()
    if problem:
        assert (len(found), problem in problems[0]) == (8, True)
    else:
        assert list(found)[-1] == "mine"
        assert found["mine"].settings({"quality": "High"}) == ("pgd", "jpeg:quality=95", "grey", 1)


def test_a_lesson_keeps_its_other_headings(tmp_path, monkeypatch):
    text = MINE.replace("## If right", "## Background\nBlocks.\n## If Right")
    (tmp_path / "mine.MD").write_text(text, "utf-8")
    monkeypatch.setenv("DEFENSELAB_LESSONS", str(tmp_path))
    assert lessons()[0]["mine"].text[""].endswith("## Background\nBlocks.")


def test_help_defines_the_terms_in_a_label():
    assert with_definitions("More.", "Atoms per patch (κ)").split("\n\n") == [
        "More.",
        f"**Atom**: {glossary()['Atom']}",
        f"**Patch**: {glossary()['Patch']}",
    ]


def test_after_prepare_the_story_and_lessons_attack_and_defend_nothing(store, model, monkeypatch):
    from core.teaching import prepare

    pictures = gallery_pictures("")[:2]
    monkeypatch.setattr(prepare, "gallery_pictures", lambda task: pictures)
    monkeypatch.setattr(prepare, "lessons", lambda: ({"x": lessons()[0]["projection"]}, []))
    assert main(["prepare", "demo", "lessons"]) == 0
    monkeypatch.setattr(Attacker, "run", None)
    monkeypatch.setattr(Defense, "reconstruct", None)
    scenes = [
        s
        for method in METHODS
        for s in Presentation.of(at_once, Setup(model=model, draws=1), pictures[1], method).scenes()
    ]
    lesson = lessons()[0]["projection"]
    scenes += lesson.scenes(at_once, Setup(model=model, draws=1), {"atoms": "10"})
    assert {scene.view("defended_attacked").image.shape for scene in scenes} == {(3, 32, 32)}
