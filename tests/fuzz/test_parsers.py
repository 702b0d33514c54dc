import random

import pytest

from tests.fuzz.parsers import PARSERS, damaged


@pytest.mark.parametrize("name", PARSERS)
def test_a_damaged_file_is_read_or_gives_our_own_error(tmp_path, name):
    parser, rng = PARSERS[name](tmp_path), random.Random(0)
    for path, sound in parser.files.items():
        assert parser.attempt(path, sound)
        for _ in range(40):
            parser.attempt(path, damaged(sound, rng))


@pytest.mark.parametrize(
    ("name", "file", "old", "new"),
    [
        ("labels", "studio.json", b'"original_height": 100', b'"original_height": 0'),
        ("labels", "studio.json", b'"rotation": 30', b'"rotation": 1e999'),
        ("mot", "a.txt", b"0.8,-1,-1,-1", b"0.8\n3,-1,1,1,30,1e308"),
        ("poses", "reconstruction.json", b"30.0, 2000.0]", b"1e999, 2000.0]"),
    ],
)
def test_what_fuzzing_has_found_is_refused(tmp_path, name, file, old, new):
    parser = PARSERS[name](tmp_path)
    assert not parser.attempt(tmp_path / file, parser.files[tmp_path / file].replace(old, new))
