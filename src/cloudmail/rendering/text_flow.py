"""Collect words into lines, and collapse the white space between them."""

import re

_SPACES = re.compile(r"\s+")  # No-break spaces too, since designers pad with them.
_STRIKE = "~~"
# Spacers and the filler after a preheader are made of these.
_BLANK = re.compile("[\\s\u034f\u200c\u200d]*")
_CLOSING = tuple(".,;:!?)]}”’")
_OPENING = tuple("([{“‘")


class Flow:
    """The lines of a page, a cell or a list item.

    Spaces and line breaks wait until more text comes. So none is doubled or left at an end, and a link's address can
    still join the last word of its label.
    """

    def __init__(self) -> None:
        self.has_paragraphs = False
        self.has_heading = False
        self._lines: list[str] = []
        self._line: list[str] = []
        self._breaks = 0
        self._space = False
        self._gap = False
        self._struck_out = False
        self._address = ""
        self._link_starts_line = False

    @property
    def at_line_start(self) -> bool:
        return bool(self._breaks) or not self._line

    def write(self, text: str, *, struck_out: bool = False) -> None:
        """Add text in which any run of white space is one space."""
        text = _SPACES.sub(" ", text)
        self._space |= text.startswith(" ")
        if not (is_invisible(text) and (self._address or self.at_line_start)):
            self.write_exactly(text.strip(" "), struck_out=struck_out)
        self._space |= text.endswith(" ")

    def write_exactly(self, text: str, *, struck_out: bool = False) -> None:
        """Add text that has no line break, with its spaces. Struck-out text is marked, or an old price would stand."""
        if not text:
            return
        continues_strike = struck_out and self._struck_out and not (self._breaks or self._address)
        if continues_strike:
            self._line.pop()
        if self._breaks:
            self._end_line()
            self._lines += [""] * (self._breaks - 1) if self._lines else []
        elif self._line:
            if self._address:
                self._line.append(f" ({self._address})")
                self._address, self._gap = "", True
            if self._space or (self._gap and _are_separate_words(self._line[-1], text)):
                self._line.append(" ")
        self._line.append(_STRIKE + text if struck_out and not continues_strike else text)
        self._line += [_STRIKE] if struck_out else []
        self._struck_out = struck_out
        self._breaks, self._space, self._gap = 0, False, False

    def write_lines(self, lines: list[str]) -> None:
        """Add finished lines, starting on a new one."""
        self.end_block()
        for line in lines:
            self.write_exactly(line)
            self.new_line(keep_blank_lines=True)

    def write_address(self, address: str, *, starts_line: bool) -> None:
        """Follow a link's label with its address: after a colon if the link has the line to itself, or in brackets."""
        if self._address:
            self._line.append(f" ({self._address})")
        self._address, self._link_starts_line = address, starts_line

    def gap(self) -> None:
        """Keep the words on either side apart, without parting a word from its punctuation."""
        self._gap = True

    def new_line(self, *, keep_blank_lines: bool = False) -> None:
        if keep_blank_lines or self._breaks < 2:
            self._breaks += 1

    def end_block(self, *, blank_line: bool = False) -> None:
        self._breaks = max(self._breaks, 2 if blank_line else 1)
        self.has_paragraphs |= blank_line

    def finish(self) -> list[str]:
        """End the last line, and return them all."""
        self._end_line()
        return self._lines

    def _end_line(self) -> None:
        line = "".join(self._line).rstrip()
        if self._address:
            line = (
                f"{line.removesuffix(':')}: {self._address}" if self._link_starts_line else f"{line} ({self._address})"
            )
        if not is_invisible(line):
            self._lines.append(line)
        else:  # A line of spacers, with the blank lines round it, makes one blank line.
            self._breaks = 2
            while self._lines and not self._lines[-1]:
                self._lines.pop()
        self._line, self._address = [], ""


def is_invisible(text: str) -> bool:
    return _BLANK.fullmatch(text) is not None


def _are_separate_words(before: str, after: str) -> bool:
    return not (before.endswith(_OPENING) or before[-1].isspace() or after.startswith(_CLOSING) or after[0].isspace())
