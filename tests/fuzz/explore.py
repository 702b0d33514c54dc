"""Fuzz one parser for as long as you like, guided by coverage. Needs `pip install atheris`.

python -m tests.fuzz.explore srt -max_total_time=180

Other arguments are libFuzzer's. A finding is kept as crash-*, whose first byte chooses the file that the rest replaces.
"""

import random
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["uavpipe"]):
    from tests.fuzz.parsers import PARSERS, damaged


def mutated(data, most_bytes, seed):
    rng = random.Random(seed)
    rest = damaged(data[1:], rng) if rng.random() < 0.6 else atheris.Mutate(data[1:] or b" ", most_bytes - 1)
    return ((data[:1] or b"\0") + rest)[:most_bytes]


def main(name, *options):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as corpus:
        parser = PARSERS[name](Path(folder))
        paths = list(parser.files)
        for number, sound in enumerate(parser.files.values()):
            Path(corpus, str(number)).write_bytes(bytes([number]) + sound)

        def attempt(data):
            if data:
                parser.attempt(paths[data[0] % len(paths)], data[1:])

        atheris.Setup([name, corpus, "-max_len=20000", "-timeout=10", *options], attempt, custom_mutator=mutated)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
