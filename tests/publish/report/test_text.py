"""What the report says without its script."""

import html
import re
from dataclasses import replace
from string import Formatter

import pytest

from tests.publish.report.conftest import SCRIPT
from uavpipe.publish.report.privacy import without_folders
from uavpipe.publish.report.words import rough, span, vocabulary


def text(path, section="answer", language="en"):
    (part,) = re.findall(rf'<section id="{section}">(.*?)</section>', path.read_text(encoding="utf-8"), re.S)
    part = re.sub(rf'<span lang="(?!{language})\w+">.*?</span>', "", part)
    return " ".join(html.unescape(re.sub("<.*?>", "", part, flags=re.S)).split())


def test_the_answer_is_in_tonnes_with_intervals_and_rates(report, calibrated):
    path = report(*calibrated)
    assert "2.00 t 90% interval: 1.80–2.40 t 4.00 t/ha (3.60–4.80) 267 kg/mu (240–320)" in text(path)
    assert "Trees counted 3 1 of them only partly photographed 1 more estimated" in text(path)
    assert "2.00 吨 90% 区间：1.80–2.40 吨" in text(path, language="zh")
    assert "off by 7.2%" in text(path, "calibration")
    assert "check their ids and figures: </script>" in text(path, "calibration")


def test_an_id_is_never_markup(report, calibrated):
    path = report(*calibrated)
    assert "<script>alert" not in path.read_text(encoding="utf-8") and SCRIPT in text(path, "trees")


def test_a_small_crop_is_in_kilograms_and_a_partial_total_says_so(report, calibrated):
    layers, record = calibrated
    record["calibration"] |= {"yield_kg": {"value": 61.234, "low": 55.55, "high": 104.44}, "trees": 2}
    said = text(report(layers, record))
    assert "61.2 kg 90% interval: 55.5–104.4 kg" in said
    assert "The totals are of 2 of the 4 trees" in said


def test_a_count_is_not_called_a_yield(report, counted):
    path = report(counted)
    assert "Fruit seen 4" in text(path)
    assert "1 without a count 1 left out" in text(path)
    assert "This is a count, not a yield" in text(path)
    for section in ("map", "blocks", "trees"):
        assert "yield" not in text(path, section).lower()
    assert re.search(r"油茶-3\s*007.*uavpipe calibrate \. to_harvest\.csv", text(path, "harvest"))


def test_no_count_is_never_zero(report, counted):
    layers = replace(counted, trees=counted.trees.assign(fruit_count=None), fruit=counted.fruit[:0])
    assert "Fruit seen —" in text(report(layers))


def test_without_a_map_there_are_counts_for_each_photo(report, counted, no_layers):
    path = report(replace(no_layers, photos=counted.photos, detections=counted.detections))
    assert "Sightings of fruit 6" in text(path)
    assert "a.JPG5 b.JPG1 cut.JPGnot searched" in text(path, "photos")


def test_flaws_come_with_remedies_and_fatal_ones_come_first(report, counted):
    flaw = {"kind": "blur", "fatal": True, "what": {"en": "Blurred.", "zh": "模糊。"}}
    path = report(counted, {"flaws": [flaw | {"remedy": {"en": "Fly slower.", "zh": "请减速。"}}]})
    assert "Blurred." in text(path)
    assert "模糊。 建议： 请减速。" in text(path, "flight", "zh")
    assert "the file is cut off cut.JPG" in text(path, "flight")


def test_only_a_checked_flight_is_called_sound(report, counted):
    sound = replace(counted, photos=counted.photos[:2])
    assert "nothing wrong" in text(report(sound, {"flaws": []}), "flight")
    assert "nothing wrong" not in text(report(sound, {}), "flight")


@pytest.mark.parametrize("home", ["/home/li ming", "C:\\Users\\li ming", "\\\\server\\staff\\li ming", "../li ming"])
def test_no_folder_of_the_machine_is_given_away(report, counted, home):
    record = {
        "flight": f"{home}/east slope",
        "settings": {"trees": f"{home}/trees.gpkg", "anchor": [f"{home}/a.JPG"]},
        "model": {"source": f"{home}/mine.pt"},
        "model_checked": False,
        "notes": [f"The model {home}/mine.pt is new. On 9 photos of {home}/Dr. Who/data.yaml it scored F1 0.80."],
    }
    photos = counted.photos.assign(reason=f"cannot open '{home}/b.JPG'")
    path = report(replace(counted, photos=photos), record)
    assert "li ming" not in path.read_text(encoding="utf-8")
    assert "The model mine.pt is new. On 9 photos of data.yaml it scored F1 0.80." in text(path, "flight")
    assert "has not been checked on your own photos" in text(path)


def test_a_home_folder_is_not_named_and_other_slashes_stay():
    assert "ming" not in without_folders("/home/ming is full, as is C:\\Users\\ming", {})
    kept = '3 t/ha in 100MEDIA/a.JPG, or 1 / 2: --anchor "一/a.JPG=TREE_ID"'
    assert without_folders(kept, {}) == kept


def test_the_same_result_gives_the_same_file(report, calibrated):
    assert report(*calibrated).read_bytes() == report(*calibrated).read_bytes()


def test_both_languages_have_every_word_with_the_same_blanks():
    for key, texts in vocabulary().items():
        en, zh = ({field for _, field, _, _ in Formatter().parse(texts[name]) if field} for name in ("en", "zh"))
        assert (set(texts), en) == ({"en", "zh"}, zh), key


def test_estimates_have_three_digits():
    assert [rough(value) for value in (123_456, 12.345, 0, float("nan"))] == ["123,000", "12.3", "0", "—"]
    assert span(12, 9.4, 15.2, whole=True) == "9–15"


def test_a_video_has_keyframes_and_a_mosaic_is_no_photo(report, counted):
    assert "Photos 3" in text(report(counted), "flight")
    assert "Keyframes of the video 3" in text(report(counted, {"videos": [{"name": "a.MP4"}]}), "flight")
    path = report(replace(counted, trees=counted.trees.assign(photos=1)), {"orthomosaic": "a.JPG"})
    assert "Orthomosaic a.JPG" in text(path, "flight")
    assert "Photos" not in text(path, "flight") + text(path, "map")


def test_crowns_that_were_not_searched_are_not_said_to_be_out_of_view(report, counted):
    assert "Crown in view" in text(report(counted), "trees")
    path = report(replace(counted, trees=counted.trees.assign(fruit_count=None, coverage=0.0)))
    assert "Crown in view" not in text(path, "trees") + text(path, "map")
