"""The errors that users see."""

from pathlib import Path


class InputError(Exception):
    """Bad input or usage. The message is one line that names the file, the cause and the remedy."""


class PhotoError(InputError):
    """One photo cannot be used. A flight goes on without it, and the message becomes its `reason`.

    The message gives the cause and the remedy; whoever reports it adds the photo's name.
    """


class CrashError(PhotoError):
    """A task ended its worker, or hung, at both tries."""


class WorkerError(RuntimeError):
    """Workers fail at something that no photo is to blame for. The message is one line, with the remedy."""


class ClusterError(InputError):
    """The scheduler or its workers are at fault, and not the flight. A batch does not hold it against the flight."""


class DivergedError(InputError):
    """A training's loss is no longer a number. A search goes on with other settings."""


def in_words(error: Exception) -> str:
    """Those above have their remedy, and one of the system's is given one."""
    advice = "; check the path, its permissions and the free space" if isinstance(error, OSError) else ""
    return f"{error}{advice}"


def no_such_file(path: Path, remedy: str) -> InputError:
    """Notepad adds `.txt` to a name, and Explorer hides it."""
    if Path(f"{path}.txt").is_file():
        return InputError(f"{path}: no such file, but there is {path.name}.txt, as Notepad names it; rename that")
    return InputError(f"{path}: no such file; {remedy}")
