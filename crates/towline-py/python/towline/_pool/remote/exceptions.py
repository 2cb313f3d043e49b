"""Carries an exception from the worker to the caller, with its type and its traceback."""

import marshal
import pickle
import traceback
from typing import Any

import cloudpickle  # type: ignore[import-untyped]


class RemoteTraceback(Exception):
    """The cause of an exception that was raised in a worker. Its text is the traceback there."""


def pack(error: BaseException) -> bytes:
    """Describe an exception. This works for any, however little of it can be pickled."""
    _suggest_setup(error)
    text = "".join(traceback.format_exception(error))
    return marshal.dumps((type(error).__qualname__, text, _pickle_whole(error) or _pickle_parts(error)))


def unpack(packed: bytes | memoryview) -> tuple[str, RemoteTraceback, BaseException | None]:
    """Give the name of an exception's type, its traceback, and the exception if it can be made here."""
    name, text, pickled = marshal.loads(packed)
    cause = RemoteTraceback(f"raised in a worker\n{text.rstrip()}")
    try:
        error = pickle.loads(pickled)
        return name, cause, error if isinstance(error, BaseException) else _from_parts(*error)
    except Exception as failure:
        cause.add_note(f"It could not be unpickled: {failure!r}")
        return name, cause, None


def _suggest_setup(error: BaseException) -> None:
    if type(error) is ModuleNotFoundError and error.msg == f"No module named {error.name!r}":
        error.msg += ' in the pool\'s worker; add it to the image, or install it with setup="pip install ..."'
        error.args = (error.msg,)


def _pickle_whole(error: BaseException) -> bytes | None:
    # Unpickling calls the class with `args`, which goes wrong for many that have an `__init__` of their own.
    try:
        pickled: bytes = cloudpickle.dumps(error)
        copy = pickle.loads(pickled)
        has_own_pickling = type(error).__reduce__ is not BaseException.__reduce__
        if type(copy) is type(error) and (has_own_pickling or str(copy) == str(error)):
            return pickled
    except Exception:
        pass
    return None


def _pickle_parts(error: BaseException) -> bytes:
    arguments = tuple(argument if _can_pickle(argument) else object.__repr__(argument) for argument in error.args)
    attributes = {name: value for name, value in vars(error).items() if _can_pickle(value)}
    class_ = next(class_ for class_ in type(error).__mro__ if issubclass(class_, BaseException) and _can_pickle(class_))
    pickled: bytes = cloudpickle.dumps((class_, arguments, attributes))
    return pickled


def _from_parts(class_: type[BaseException], arguments: tuple[Any, ...], attributes: dict[str, Any]) -> BaseException:
    built_in: Any = next(base for base in class_.__mro__ if base.__module__ == "builtins")
    error: BaseException = built_in.__new__(class_, *arguments)
    built_in.__init__(error, *arguments)
    vars(error).update(attributes)
    return error


def _can_pickle(value: object) -> bool:
    try:
        pickle.loads(cloudpickle.dumps(value))
    except Exception:
        return False
    return True
