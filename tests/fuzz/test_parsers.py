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
