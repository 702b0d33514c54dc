import pytest

from uavpipe import InputError
from uavpipe.settings import RunSettings, settle


@pytest.fixture
def configured(tmp_path):
    def read(text, encoding="utf-8", /, **options):
        (tmp_path / "config.yaml").write_bytes(text.encode(encoding))
        return settle(RunSettings, tmp_path / "config.yaml", options)

    return read


def test_flags_win_over_the_config_and_over_its_rival_option(configured):
    settings = configured("score: 0.4\nfruit_mm: 25\nscale: 0.5", score=0.6, fruit_mm=None, fruit_px=20)
    assert (settings.score, settings.fruit_mm, settings.scale, settings.fruit_px) == (0.6, 25, None, 20)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_people_save_it(configured, tmp_path, encoding):
    settings = configured("# mine\r\n--Fruit-MM: 25\r\ntrees: 油茶.csv\r\ndevice: CPU\r\nout:\r\n", encoding)
    assert settings == RunSettings(fruit_mm=25, trees=tmp_path / "油茶.csv", device="cpu")


def test_a_version_lists_and_a_name_that_starts_with_a_tilde(configured, tmp_path):
    settings = configured("Format-Version: 1\nformats: [KML, geojson]\nanchor:\n- a.jpg=T1\ntrees: ~new.csv")
    assert settings == RunSettings(formats=("kml", "geojson"), anchor=("a.jpg=T1",), trees=tmp_path / "~new.csv")


@pytest.mark.parametrize("name", ["2026.10", "0712", "no", "2026_10_12", "2026-10-12"])
def test_values_stay_as_typed(configured, tmp_path, name):
    settings = configured(f"out: {name}\nworkers: 010\ncrs: 4547")
    assert (settings.out, settings.workers, settings.crs) == (tmp_path / name, 10, "4547")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("score: 0.3\nscore: 0.6", "line 2.*given twice"),
        ("fruit-mm: 30\nfruit_mm: 40", "given twice"),
        ("fruit_m: 30", "did you mean fruit_mm"),
        ("fruit_size: 30", "did you mean fruit_px or fruit_mm"),
        ("fruit_mm: 32,5", "fruit_mm cannot be '32,5'"),
        ("workers: yes", "workers cannot be 'yes'"),
        ("scale: nan", "scale cannot be"),
        ("run:\n  workers: 2", "a list or a section"),
        ("format_version: 2\nnew_option: [1]", "later release"),
        ("format_version: one", "format_version is not known"),
        ("fruit_mm: [30, 40]", "a list or a section"),
        (r'trees: "D:\trees\north.gpkg"', "use single quotes"),
        (r'trees: "C:\Users\li\map.gpkg"', "in single quotes"),
        ("trees: “north.gpkg”", "curly quotes"),
        ("fruit_mm：30", "full-width colons"),
        ("fruit_mm:\t30", "tabs"),
        ("workers:2", "a space after the colon"),
        ("out:\N{NO-BREAK SPACE}a\nworkers: 2", "non-breaking spaces"),
        ("out: !!python/name:os.getcwd", "not valid YAML"),
        pytest.param("[" * 1000, "not valid YAML", id="deep"),
        pytest.param("#" * 300_000, "larger than", id="large"),
    ],
)
def test_a_bad_config_gives_one_line_with_its_name_and_the_cause(configured, text, cause):
    with pytest.raises(InputError, match=rf"^[^\n]*config\.yaml[^\n]*{cause}[^\n]*$"):
        configured(text)
