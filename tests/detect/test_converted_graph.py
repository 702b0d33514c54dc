import pytest

from uavpipe.detect import openvino_runtime
from uavpipe.errors import InputError
from uavpipe.settings import DEFAULT_MODEL
from uavpipe.weights import find_model


@pytest.fixture
def conversions(tmp_path, monkeypatch):
    def convert(_, graph):
        made.append(graph)
        graph.write_bytes(b"sound")
        graph.with_suffix(".bin").write_bytes(b"sound")

    made = []
    monkeypatch.setattr(openvino_runtime, "_convert", convert)
    monkeypatch.setattr(openvino_runtime, "user_cache_path", lambda _: tmp_path / "cache")
    return made


@pytest.mark.parametrize("suffix", [".xml", ".bin", ".sha256"])
def test_a_graph_is_converted_once_and_again_if_damaged(conversions, suffix):
    model = find_model(DEFAULT_MODEL)
    graph = openvino_runtime._converted(model)
    assert openvino_runtime._converted(model) == graph and len(conversions) == 1
    graph.with_suffix(suffix).write_bytes(b"found")
    openvino_runtime._converted(model)
    assert len(conversions) == 2


def test_a_cache_that_cannot_be_written_names_the_remedy(conversions, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(InputError, match="XDG_CACHE_HOME"):
        openvino_runtime._converted(find_model(DEFAULT_MODEL))
