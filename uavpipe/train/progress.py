"""Letting ultralytics, which is otherwise kept silent, show how a training goes."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from ultralytics import utils


@contextmanager
def showing_progress() -> Iterator[None]:
    """Its table and bars go to standard error, which leaves standard output to the result."""
    logger = utils.LOGGER
    verbose, level, handlers = utils.VERBOSE, logger.level, logger.handlers
    utils.VERBOSE, logger.handlers = True, [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        utils.VERBOSE, logger.handlers = verbose, handlers
        logger.setLevel(level)
