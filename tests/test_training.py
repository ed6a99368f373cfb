import io
import json
import zipfile
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch import nn

import core
from core.cli import main
from core.data.builtin import gallery
from core.data.pixels import round_to_8_bits
from core.defenses.autoencoder import Network
from core.defenses.d3 import dictionary
from core.defenses.plugins import plugin_settings
from core.models.trained import import_model
from core.storage import cache, inventory, trained
from core.training.loop import forget_checkpoint, initialise, optimise

from .toys import noise, write_set


def bars(count, seed):
    """Digits for a toy world: class c is a bright bar, 4c + 4 pixels long, on noise."""
    labels = torch.arange(count) % 5
    images = 0.5 * noise(count, 1, 28, 28, seed=seed)
    for image, label in zip(images, labels, strict=True):
        image[:, 12:16, 4 : 8 + 4 * label] = 1
    return round_to_8_bits(images), labels.tolist()


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    return [
        write_set(tmp_path_factory.mktemp("bars"), *bars(count, seed))
        for seed, count in enumerate((256, 40))
    ]


@pytest.fixture
def digits(own_data, sets):
    return core.train("mnist", sets[0], epochs=15)


def accuracy(data, model, defense="none"):
    return core.evaluate(data, model, "none", defense).correct.mean()


def test_an_interrupted_training_ends_with_the_same_weights(empty_cache):
    empty_cache()
    inputs = noise(50, 3)

    def fit(progress):
        network = nn.Linear(3, 1)
        initialise(network, 0)

        def loss_of(rows, random):
            return (
                (network(inputs[rows]) - inputs[rows, :1] - torch.rand((), generator=random))
                .square()
                .mean()
            )

        options = {
            "examples": 50,
            "batch": 8,
            "steps": 40,
            "rate": 0.1,
            "key": "fit",
            "title": "Fitting",
        }
        return optimise(network, loss_of, **options, progress=progress), network.weight

    def stop(done, message):
        if len(message.losses) == 17:
            raise KeyboardInterrupt

    (losses, weight), reported = fit(lambda *_: None), []
    forget_checkpoint("fit")
    with pytest.raises(KeyboardInterrupt):
        fit(stop)
    resumed_losses, resumed = fit(lambda done, _: reported.append(done))
    assert (reported[0], resumed_losses) == (17 / 40, losses)
    assert torch.equal(resumed, weight)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_autoencoder_has_the_papers_layers(channels):
    widths = [layer.out_channels // channels for layer in Network(channels, False, 0).layers]
    assert widths == [2, 4, 8, 16, 32, 16, 8, 4, 2, 1]


def test_the_autoencoder_repairs_images_that_it_never_saw(model, images):
    before, after = (
        (core.build_defense(spec, model=model)(images) - images).norm()
        for spec in ("bit_depth:bits=1", "bit_depth:bits=1+autoencoder:steps=60")
    )
    assert after < 0.7 * before
    with pytest.raises(core.InputError, match="follows another defense"):
        core.build_defense("autoencoder")


def test_a_trained_model_is_a_whole_task(digits, sets):
    assert accuracy(sets[1], digits) > 0.9
    rows = core.evaluate("gallery", digits, "fgsm", "cp")
    assert set(rows.image) == {sample.name for sample in gallery("mnist").samples}
    assert (set(rows.score), set(rows.linf)) == ({"accuracy"}, {26 / 255})
    assert rows.defense_settings[0].startswith("cp:rank=7,")
    with pytest.raises(core.InputError, match="no image is left"):
        accuracy(sets[0], digits)


def test_defenses_learn_from_the_models_own_images(digits, sets):
    (stage,) = core.build_defense("d3:atoms=100,sparsity=1", model=digits).stages
    assert (stage.learned_from.views()[:256, 0, 12:16, 4:8] == 1).all()


def test_fine_tuning_wins_back_accuracy_and_keeps_the_defense(digits, sets, capsys, register):
    # A negative keeps all that there is to know, in a form that the model has never seen.
    register(plugin_settings(lambda images: 1 - images, "negative"))
    spec = "d3:atoms=100,sparsity=3+negative"
    words = f"finetune --model {digits} --defense {spec} --epochs 60 --ignore-labels"
    assert main([*words.split(), "--data", str(sets[0])]) == 0
    name = capsys.readouterr().out.splitlines()[-1]
    assert accuracy(sets[1], name, spec) > accuracy(sets[1], digits, spec) + 0.1

    original, tuned = (core.build_defense(spec, model=each) for each in (digits, name))
    assert original.key == tuned.key
    assert core.load_classifier(name).history.defense == tuned.spec
    with pytest.raises(core.InputError, match="needs it"):
        trained.delete(digits)


def test_a_fine_tuned_resnet_never_meets_its_training_photos(own_data, tmp_path):
    (tmp_path / "copy.jpg").write_bytes(gallery().samples[3].read())
    name = core.finetune(tmp_path / "copy.jpg", "resnet18.a1_in1k", "jpeg:quality=5", epochs=1)
    rows = core.evaluate("gallery", name, "none", "none")
    assert list(rows.attrs["left_out"]) == [gallery().samples[3].name]
    assert rows.correct.mean() > 0.5
    assert core.load_classifier(name).key != core.load_classifier("resnet18.a1_in1k").key


def test_models_are_exported_imported_and_never_overwritten(digits, sets):
    content = trained.export(digits)
    import_model("My Copy (1).safetensors", content)
    assert core.load_classifier("my-copy-1").key == core.load_classifier(digits).key
    for attempt in (
        lambda: import_model("mnist.safetensors", content),
        lambda: core.train("mnist", sets[0]),
    ):
        with pytest.raises(core.InputError, match="already a model named mnist"):
            attempt()
    for junk in (b"junk", content[:-9], content.replace(b'\\"digits', b'\\"cifars')):
        with pytest.raises(core.InputError):
            import_model("junk.safetensors", junk)
    assert trained.names() == ["mnist", "my-copy-1"]


def test_a_replaced_model_is_not_served_from_memory(digits, sets):
    assert accuracy(sets[1], digits) > 0.9
    trained.delete(digits)
    core.train("mnist", write_set(sets[0].parent / "zeros", bars(64, 5)[0], [0] * 64), epochs=5)
    assert accuracy(sets[1], digits) == 0.2


def test_a_model_in_format_1_opens_and_a_newer_one_is_refused(own_data):
    """The sample is the header of a stored file: its metadata, and each tensor's name and shape."""
    header = (Path(__file__).parent / "samples/model-1.json").read_bytes()
    size = max(each["data_offsets"][1] for each in json.loads(header).values() if "shape" in each)
    content = len(header).to_bytes(8, "little") + header + bytes(size)
    import_model("old.safetensors", content)
    assert core.load_classifier("old")(noise(1, 1, 28, 28)).tolist() == [[0] * 10]
    with pytest.raises(core.InputError, match="newer DefenseLab"):
        import_model("new.safetensors", content.replace(b'format\\": 1', b'format\\": 9'))


def test_dictionaries_travel_between_caches(model, empty_cache, own_data, monkeypatch):
    empty_cache()
    dictionary._in_memory.clear()
    atoms = core.build_defense("d3:atoms=100,sparsity=2", model=model).dictionaries
    (item,) = inventory.learned()
    content = item.export()
    inventory.clear()
    dictionary._in_memory.clear()
    assert not cache.entries()

    hostile = io.BytesIO()
    with zipfile.ZipFile(hostile, "w") as archive:
        archive.writestr("../outside.safetensors", safetensors.torch.save({}))
    with pytest.raises(core.InputError, match="not a dictionary"):
        inventory.import_learned("x.zip", hostile.getvalue())
    inventory.import_learned("x.zip", content)
    monkeypatch.setattr(dictionary, "select_atoms", None)
    assert all(
        map(
            torch.equal,
            atoms,
            core.build_defense("d3:atoms=100,sparsity=2", model=model).dictionaries,
            strict=True,
        )
    )


def test_the_autoencoder_gives_the_same_with_and_without_a_gradient(images):
    network = Network(3, residual=False, seed=0)
    expected = network(images)
    with torch.no_grad():
        torch.testing.assert_close(network(images), expected, atol=2e-5, rtol=0)
