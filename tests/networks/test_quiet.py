import os
import subprocess
import sys


def test_loading_a_network_prints_nothing_and_leaves_the_users_settings_alone(tmp_path):
    code = (
        "from uavpipe.networks.inference import InferenceNetwork; from uavpipe.weights import find_model;"
        "from uavpipe.settings import DEFAULT_MODEL; InferenceNetwork(find_model(DEFAULT_MODEL))"
    )
    environment = {name: value for name, value in os.environ.items() if name not in ("YOLO_VERBOSE", "YOLO_CONFIG_DIR")}
    environment |= {"XDG_CONFIG_HOME": str(tmp_path / "config"), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not (tmp_path / "config").exists()
