"""Stop a template as soon as it has written more than a mail can hold."""

from collections.abc import Iterable, Iterator
from io import StringIO
from typing import Any

import jinja2
from jinja2.compiler import CodeGenerator, Frame

from cloudmail.mail.limits import size_in_words
from cloudmail.rendering.errors import refuse


class _Buffer:
    """Collects text up to a size in bytes. It has the methods of a list that a compiled template calls."""

    def __init__(self, max_size: int) -> None:
        self._text = StringIO()
        self._max_size = max_size
        self._size = 0

    def append(self, piece: str) -> None:
        self.extend((piece,))

    def extend(self, pieces: Iterable[str]) -> None:
        for piece in pieces:
            self._size += len(piece) if piece.isascii() else len(piece.encode(errors="replace"))
            if self._size > self._max_size:
                refuse(f"its output is over {size_in_words(self._max_size)}, the limit for a mail")
            self._text.write(piece)

    def __iter__(self) -> Iterator[str]:
        yield self._text.getvalue()


class _CodeGenerator(CodeGenerator):
    def buffer(self, frame: Frame) -> None:
        """Bound what a macro, a `{% filter %}` or a `{% set %}` block collects before any of it is output."""
        super().buffer(frame)
        self.writeline(f"{frame.buffer} = environment.new_buffer()")


class BoundedEnvironment(jinja2.Environment):
    """A Jinja environment in which no template, block or macro writes more than `max_size` bytes."""

    code_generator_class = _CodeGenerator

    def __init__(self, max_size: int, **options: Any) -> None:
        super().__init__(**options)
        self._max_size = max_size

    def new_buffer(self) -> _Buffer:
        return _Buffer(self._max_size)

    def concat(self, pieces: Iterable[str]) -> str:
        """Join the pieces as they are made. Jinja calls this for all that it renders."""
        buffer = self.new_buffer()
        buffer.extend(pieces)
        return "".join(buffer)
