from dataclasses import dataclass

import pytest
import torch

import core
from core.defenses.base import DefenseSettings
from core.settings.parameters import parameter
from core.studies.search_findings import search_findings

from .toys import GREY, SHAPE, Linear, noise, write_set


@dataclass(frozen=True)
class Brighten(DefenseSettings):
    """Below, 6 levels undo the attack, and 5 or more ruin a tenth of the images."""

    name = title = "brighten"
    levels: int = parameter(1, "Levels", "", low=1, high=8, stops=tuple(range(1, 9)))

    def apply(self, images, context):
        is_marked = images[:, :1, :1, :1] == 0
        return (images + self.levels / 255).where(~is_marked | (self.levels < 5), 0)


@pytest.fixture
def search(register, tmp_path):
    register(Brighten)
    # Half of the images are 5 levels from the boundary and half are 2.5; the attack has 8.
    margins = torch.tensor([5, 2.5] * 100).view(-1, 1, 1, 1) / 255
    texture = 0.2 * noise(200, 3, 32, 16)
    images = GREY + margins + torch.cat([texture, -texture], 3)
    images[:20, 0, 0, 0] = 0
    data = write_set(tmp_path / "set", images, [0] * 200)
    model = core.wrap_classifier(Linear(torch.full(SHAPE, 0.01)), SHAPE)

    def run(attack="fgsm:linf=8/255", **options):
        result = core.search(data, model, attack, ["brighten"], seconds=600, **options)
        again = core.evaluate(
            data, model, "none", "none", limit=len(result["held_out_images"]), held_out=True
        )
        assert again.image.tolist() == result["held_out_images"]
        return result

    return run


@pytest.mark.parametrize(("give_up", "winner", "accuracy"), [(0.02, 4, 0.5), (0.25, 8, 0.9)])
def test_it_finds_the_best_setting_that_the_loss_allows(search, give_up, winner, accuracy):
    result = search(give_up=give_up)
    assert result["winner"] == f"brighten:levels={winner}"
    assert result["held_out"][0]["accuracy"] == pytest.approx(accuracy, abs=0.1)
    assert not set(result["held_out_images"]) & set(result["searched_images"])
    assert not result["too_few"]
    assert any(trial["images"] < len(result["searched_images"]) for trial in result["trials"])


def test_a_tie_with_no_defense_is_not_a_win(search):
    assert search("fgsm:linf=20/255", limit=20)["winner"] == "none"


def test_a_small_set_is_called_too_small(search):
    assert "too few to tell settings apart" in search_findings(search(limit=20), 0.05)[-1]
