"""Which weights each method trains, what a training plans, and its schedule."""

from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

import uavpipe
from tests.networks.designs import card_of
from uavpipe.boxes import Boxes
from uavpipe.errors import InputError
from uavpipe.networks.zoo import Network
from uavpipe.settings import DEFAULT_MODEL, settle
from uavpipe.settings.training import TrainSettings
from uavpipe.train.datasets import Example, read_dataset
from uavpipe.train.few_shot import BACKBONE_LAYERS, take_over
from uavpipe.train.optimising import rate_at
from uavpipe.train.planning import plan_training
from uavpipe.train.tile_set import cut_tiles, varied_tiles
from uavpipe.weights import find_model

BRIEF = {"model": "fast", "epochs": 1, "batch": 2, "tile_px": 96, "int8": False, "device": "cpu"}


def settings(**options):
    return settle(TrainSettings, None, {"out": "out"} | options)


def plan(box_px=24, **options):
    examples = [Example(SimpleNamespace(digest="a"), Boxes.of([[0, 0, box_px, 24]]))]
    return plan_training(SimpleNamespace(path=Path("data.yaml"), classes=("bud",)), examples, settings(**options))


@pytest.mark.parametrize("method", ["svd", "frozen"])
def test_a_method_changes_only_its_own_part_of_the_backbone(data, tmp_path, method):
    options = BRIEF | {"few_shot": True, "method": method, "keep_better": False}
    trained = uavpipe.train_model(data / "data.yaml", out=tmp_path / "out", **options)
    assert trained.scores.photos == 1 and "4 of the others helped to set the threshold" in trained.summary
    new, old = load_file(trained.model), load_file(find_model("fast").path)
    changed = {name for name, value in new.items() if not torch.equal(value, old[name])}
    backbone = {name for name in new if int(name.split(".")[1]) < BACKBONE_LAYERS}
    kernels = {name for name in backbone if new[name].shape[2:] == (3, 3)}
    assert changed - backbone and changed & backbone == (kernels if method == "svd" else set())
    assert (tmp_path / "out/singular_values.png").exists() == (method == "svd")


def test_another_architecture_keeps_its_blocks_and_the_share_that_it_took_is_told():
    network, parent = Network(card_of("yolov5n-spd-nwd", backbone_attention="se")), find_model("fast")
    shapes = {name: values.shape for name, values in network.state_dict().items()}
    share = Network(card_of("yolov5n-spd-nwd", backbone_attention="se")).inherit(parent)
    assert 0.5 < share < 1 and f"{share:.1%} of the weights" in take_over(network, parent, settings())
    assert {name: values.shape for name, values in network.state_dict().items()} == shapes


def test_blocks_that_the_parent_lacks_are_trained_and_a_fresh_head_stays_random():
    network = Network(card_of("yolov5n-spd-nwd", backbone_attention="se"))
    head = [value.clone() for value in network.model[BACKBONE_LAYERS:].parameters()]
    take_over(network, find_model("fast"), settings(method="frozen", fresh_head=True))
    backbone = list(network.model[:BACKBONE_LAYERS].parameters())
    trained = sum(value.numel() for value in backbone if value.requires_grad)
    assert 0 < trained < 0.1 * sum(value.numel() for value in backbone)
    assert all(map(torch.equal, head, network.model[BACKBONE_LAYERS:].parameters()))


@pytest.mark.parametrize(("model", "donor"), [("ysvd-tea", DEFAULT_MODEL), ("cof-yolov8n", "fast")])
def test_few_shot_starts_any_architecture_from_shipped_weights(model, donor):
    planned = plan(model=model, few_shot=True)
    assert (planned.card.architecture, planned.parent.source) == (model, donor)
    assert plan(model=model).parent is None


def test_the_default_design_at_nano_width_starts_from_the_nano_weights():
    assert plan(few_shot=True).parent.source == DEFAULT_MODEL
    assert plan(few_shot=True, width="n").parent.source == "fast"


def test_a_fresh_head_has_all_its_levels_however_few_the_parent_used():
    assert plan(model="fast").card.levels == 1
    assert plan(model="ysvd-tea", method="svd", fresh_head=True).card.levels == 3


def test_nothing_is_factored_when_nothing_is_trained():
    network = Network(find_model("fast").card)
    names = network.state_dict().keys()
    take_over(network, find_model("fast"), settings(method="svd", epochs=0))
    assert network.state_dict().keys() == names


def test_long_objects_are_read_larger_and_turned_by_quarters():
    assert (plan(28).card.fruit_px, plan(28).turns) == (24, "any")
    assert (plan(96).card.fruit_px, plan(96).turns) == (48, "quarter")
    assert plan(96, object_px=30).card.fruit_px == 30


def test_options_that_are_given_win_over_those_that_follow():
    assert settings(few_shot=True).minutes and not settings(few_shot=True, epochs=3).minutes
    assert settings(few_shot="false") == settings()
    assert settings(few_shot=True, learning_rate=0.5).learning_rate == 0.5
    assert (settings(optimizer="sgd").weight_decay, settings(teacher="fast").optimizer) == (0.0005, "muon")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"few_shot": True, "from_scratch": True}, "leave out --from-scratch"),
        ({"few_shot": "perhaps"}, "--few-shot cannot be"),
        ({"levels": 4}, "the model has 3"),
        ({"model": "yolov5s-tea", "teacher": "fast"}, "P2"),
        ({"epochs": 0, "p2": True}, "cannot get other blocks"),
    ],
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises(InputError, match=message):
        plan(**options)


def test_the_rate_rises_and_then_falls_by_half_a_cosine():
    schedule = settings(learning_rate=0.01, final_rate=0.2, warm_up=0.2)
    rates = [rate_at(done, schedule) for done in (0, 0.1, 0.2, 0.6, 1, 1.1)]
    assert rates == pytest.approx([0, 0.005, 0.01, 0.006, 0.002, 0.002])
    assert rate_at(0.1, schedule, start=0.02) == pytest.approx(0.015)


def test_a_photo_listed_three_times_is_drawn_three_times(data, tmp_path):
    first, second, *_ = read_dataset(data / "data.yaml").read("train").examples
    card = card_of("yolov5n")
    tiles = cut_tiles([first, second, first, first], card, tmp_path, "train")
    dataset = varied_tiles(tiles, card, "any", settings(tile_px=96))
    assert sorted(dataset.im_files.count(str(path)) for path in tiles.paths) == [1, 3]
    assert dataset[0]["img"].shape == (3, 96, 96)


def test_the_benchmark_trains_on_the_drawn_photos_alone_and_repeats_no_run(data, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from few_shot import compare

    run = [data / "data.yaml", tmp_path / "out", [("3", "frozen", 0)], {"split": "train", "fruit_px": 24}, BRIEF]
    compare(*run)
    monkeypatch.setattr("few_shot.measure", None)
    compare(*run)
    assert capsys.readouterr().out.count("| 3 | ") == 2
    assert find_model(str(tmp_path / "out/3 frozen 0/model.safetensors")).card.trained_on.startswith("2 labelled")
