import re
import subprocess
import sys

import pytest
from click.testing import CliRunner

import uavpipe
from uavpipe.cli import main
from uavpipe.pipeline.outcome import Outcome
from uavpipe.settings import DetectSettings, RunSettings, flag, settle
from uavpipe.settings.evaluation import FOLD_OPTIONS, EvaluateSettings
from uavpipe.settings.track import TrackSettings
from uavpipe.settings.training import TrainSettings
from uavpipe.settings.tuning import TuneSettings
from uavpipe.simulate.scene import Scene

COMMANDS = {
    "run": ("run", RunSettings),
    "detect": ("detect_photos", DetectSettings),
    "track": ("track", TrackSettings),
    "evaluate": ("evaluate_model", EvaluateSettings),
    "train": ("train_model", TrainSettings),
    "tune": ("tune_training", TuneSettings),
    "simulate": ("simulate_flight", Scene),
}


def test_import_and_help_load_nothing_heavy():
    script = (
        "import sys, uavpipe.cli\n"
        "for words in [[], *([name] for name in uavpipe.cli.main.commands)]:\n"
        "    uavpipe.cli.main([*words, '--help'], standalone_mode=False)\n"
        "print('loaded:', *{'torch', 'numpy', 'dask', 'distributed'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "--fruit-mm" in done.stdout and done.stdout.endswith("loaded:\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_setting_is_a_flag_a_config_key_and_a_keyword(command, tmp_path, monkeypatch):
    function, kind = COMMANDS[command]
    settled = []

    def spy(_, config, **options):
        settled.append(settle(kind, config, options))
        return Outcome(headline="", skipped=[], notes=[], files="")

    monkeypatch.setitem(vars(uavpipe), function, spy)
    monkeypatch.chdir(tmp_path)
    words = {"device": "cpu", "split": "val", "optimizer": "sgd", "pattern": "grid", "gps": "consumer"}
    words |= {"anchor": "a.jpg=T1", "gene": "flip=0:0.2"}
    for name, field in kind.model_fields.items():
        needed = {"out": "there"} if "out" in kind.model_fields and name != "out" else {}
        needed |= {"trees": "map.gpkg"} if name in ("anchor", "row_length_m", "row_width_m") else {}
        needed |= {"folds": "3"} if command == "evaluate" and name in FOLD_OPTIONS else {}
        needed |= {"detections": "det.txt"} if name == "class_names" else {}
        switch = field.annotation in (bool, bool | None)
        choices = re.findall(r"'(.+?)'", str(field.annotation)) if "Literal" in str(field.annotation) else []
        values = [choice for choice in choices or [0.3, 3, 50, 200, 128, 2, 5, 2048] if choice != field.default]
        for value in [words[name]] if name in words else [not field.default] if switch else values:
            try:
                expected = settle(kind, None, needed | {name: str(value)})
                break
            except uavpipe.InputError:
                expected = None
        assert getattr(expected, name) != field.default
        (tmp_path / "config.yaml").write_text(f"{name}: {value}\n")
        flags = [flag(name if value else f"no_{name}")] if switch else [flag(name), str(value)]
        for options in (flags, ["--config", "config.yaml"]):
            done = CliRunner().invoke(main, [command, "x", *options, *(f"{flag(k)}={v}" for k, v in needed.items())])
            assert (done.exit_code, settled.pop()) == (0, expected)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("fly", "No such command"),
        ("--fast", "No such option"),
        ("run", "FLIGHT"),
        ("run . more", "extra argument (more). See"),
        ("run . --worker 2", "--workers"),
        ("run . --workers", "requires an argument"),
        ("run . --workers two", "--workers cannot be 'two'"),
        ("run . --device tpu", "use auto, cpu"),
        ("run . --scale 1 --fruit-px 20", "give one of them"),
        ("run . --scheduler 127.0.0.1:port", "not an address"),
        ("run . --crs nowhere", "not a known CRS"),
        ("run . --model nothing", "no such model"),
        ("run . --config absent.yaml", "absent.yaml"),
        ("run absent", "no such folder"),
        ("run .", "no JPEG"),
        ("detect .", "--out is needed"),
        ("evaluate absent.yaml", "absent.yaml"),
        ("simulate new --rows 0", "--rows cannot be"),
    ],
)
def test_bad_usage_gives_one_line_and_exit_code_2(words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = CliRunner().invoke(main, words.split())
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("words", ["run", "check", "detect --out new", "track --out new"])
def test_a_result_is_not_taken_for_a_flight(words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "orchard").mkdir()
    for name in ("run.json", "mosaic.tif", "yield.tif", "annotated.mp4"):
        (tmp_path / "orchard" / name).write_text("{}")
    done = CliRunner().invoke(main, [*words.split(), "orchard"])
    assert done.exit_code == 2 and "orchard: that is a result of uavpipe" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["orchard"]


def test_subtitles_alone_are_no_flight(tmp_path):
    (tmp_path / "DJI_0001.SRT").touch()
    done = CliRunner().invoke(main, ["check", str(tmp_path / "DJI_0001.SRT")])
    assert done.exit_code == 2 and "give the MP4 or MOV file" in done.stderr


def test_help_is_whole_and_names_what_a_flight_may_be():
    def said(*words):
        return " ".join(CliRunner().invoke(main, [*words, "--help"]).stdout.split())

    assert "..." not in said().partition("Commands:")[2]
    assert all(word in said("run") for word in ("a video", "an orthomosaic", "such as fast", "hangs. [default: on]"))
