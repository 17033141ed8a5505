"""Notices when a stream's code is about to use the model's variables, in whichever thread.

Streams are read ahead of the ranks, so those must first catch up. The hook for profilers that
_values.py has for callbacks would slow the reading, and sees one thread. Here the attributes in
which the libraries keep a variable's values are watched instead, which costs other code nothing.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from ._live import patched

# In Keras 3's variables, TensorFlow's, and torch's modules.
ATTRIBUTES = ("_value", "_handle", "_parameters")
FUNCTIONS = "tensorflow.python.eager.polymorphic_function.concrete_function"
OLDER_FUNCTIONS = "tensorflow.python.eager.function"
ITERATORS = "tensorflow.python.data.ops.iterator_ops"


def holders_of(model: Any, variables: Sequence[Any]) -> list[Any]:
    inner = [getattr(each, name, None) for each in variables for name in ("_value", "_variable")]
    modules = model.modules() if hasattr(model, "_parameters") else ()
    return [*variables, *inner, *(module for module in modules if module._parameters)]


def watched_attribute(name: str, holders: Collection[int], notice: Callable[[], None]) -> property:
    def state_of(holder: Any) -> dict[str, Any]:
        if id(holder) in holders:
            notice()
        state: dict[str, Any] = holder.__dict__
        return state

    def read(holder: Any) -> Any:
        if name not in holder.__dict__:
            raise AttributeError(name)
        return state_of(holder)[name]

    return property(
        read,
        lambda holder, value: state_of(holder).update({name: value}),
        lambda holder: state_of(holder).pop(name),
    )


def captured_by(dataset: Any) -> Iterator[Any]:
    """What the functions of a tf.data pipeline read without Python."""
    for each in dataset._functions():
        yield from each.function.captured_inputs
    for source in dataset._inputs():
        yield from captured_by(source)


def graph_patches(handles: Collection[int], notice: Callable[[], None]) -> Iterator[Any]:
    """For TensorFlow's compiled functions, which hold the variables' handles themselves."""
    function = (sys.modules.get(FUNCTIONS) or sys.modules[OLDER_FUNCTIONS]).ConcreteFunction
    iterator = sys.modules[ITERATORS].OwnedIterator
    captured, advance = function.captured_inputs.fget, iterator._next_internal

    def noticing(inputs: list[Any]) -> list[Any]:
        if any(id(each) in handles for each in inputs):
            notice()
        return inputs

    def next_element(own: Any) -> Any:
        if getattr(own, "_dataset", None) is not None:
            noticing(list(captured_by(own._dataset)))
        return advance(own)

    yield patched(function, "captured_inputs", property(lambda own: noticing(captured(own))))
    yield patched(iterator, "_next_internal", next_element)


class StreamWatch:
    """`catch_up` brings the model up to date. It runs at most once for each batch that is read,
    and only while the reading thread is in the stream, so the stream's other threads may wait."""

    def __init__(self, catch_up: Callable[[], None]) -> None:
        self.catch_up = catch_up
        self.lock = threading.Lock()  # on all of the job
        self.holder: int | None = None
        self.active = self.caught_up = False
        self.error: BaseException | None = None  # of catch_up, which is not for the stream to see

    def acquire(self) -> None:
        self.lock.acquire()
        self.holder = threading.get_ident()

    def release(self) -> None:
        if self.holder == threading.get_ident():
            self.holder = None
            self.lock.release()

    def notice(self) -> None:
        if not self.active or self.caught_up or self.holder == threading.get_ident():
            return
        self.acquire()
        try:
            if self.active and not self.caught_up and self.error is None:
                self.catch_up()
                self.caught_up = True
        except BaseException as error:
            self.error = error
        finally:
            self.release()

    @contextlib.contextmanager
    def watching(self, model: Any, variables: Sequence[Any]) -> Iterator[None]:
        holders = holders_of(model, variables)
        states = [(each, getattr(each, "__dict__", {})) for each in holders]
        places = {(type(each), name) for each, own in states for name in ATTRIBUTES if name in own}
        handles = {id(own["_handle"]) for _, own in states if "_handle" in own}
        with contextlib.ExitStack() as stack:
            for kind, name in places:
                attribute = watched_attribute(name, set(map(id, holders)), self.notice)
                stack.enter_context(patched(kind, name, attribute))
            for patch in graph_patches(handles, self.notice) if handles else ():
                stack.enter_context(patch)
            self.acquire()
            self.active = True
            try:
                yield
            finally:
                self.active = False
                self.release()

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        self.release()
        try:
            yield
        finally:
            self.acquire()
            self.caught_up = False
            error, self.error = self.error, None
            if error is not None:
                raise error

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For a callback, whose own threads must not wait for it."""
        active, self.active = self.active, False
        try:
            yield
        finally:
            self.active = active
