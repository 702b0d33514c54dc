import pytest

from uavpipe.detect import devices
from uavpipe.errors import InputError


@pytest.fixture
def machine(monkeypatch):
    def fit(count, visible=None):
        monkeypatch.setattr(devices, "_count_cards", lambda: count)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if visible is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)

    return fit


@pytest.mark.parametrize(
    ("count", "visible", "device", "cards", "torch_device"),
    [
        (2, "2,3", "auto", ["2", "3"], "cuda"),
        (2, "2, 3", "cuda", ["2", "3"], "cuda"),
        (2, "2,3", "cuda:1", ["3"], "cuda:1"),
        (2, "2,3", "cpu", [], "cpu"),
        (1, "2,-1,3", "auto", ["2"], "cuda"),
        (2, None, "auto", ["0", "1"], "cuda"),
        (0, "", "auto", [], "cpu"),
        (0, "2,3", "auto", [], "cpu"),
    ],
)
def test_cards(machine, count, visible, device, cards, torch_device):
    machine(count, visible)
    assert (devices.choose_cards(device), devices.torch_device(device)) == (cards, torch_device)


@pytest.mark.parametrize(("count", "visible", "device"), [(0, None, "cuda"), (2, "2,3", "cuda:2")])
def test_a_card_that_is_not_there_is_refused(machine, count, visible, device):
    machine(count, visible)
    with pytest.raises(InputError, match=f"--device {device}: .* {count} CUDA cards.*--device cpu"):
        devices.choose_cards(device)


def test_a_local_worker_takes_its_parents_word_for_its_card(monkeypatch):
    monkeypatch.setenv(devices.COUNTED_CARDS, "1")
    assert devices._count_cards.__wrapped__() == 1
