"""Reads a C header of Tutti as sections of commented declarations."""

import re
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

HEADING = re.compile(r"// ---- (.+?) -+")
DEFINE = re.compile(r"#define (\w+) (.+)")
# In a function pointer type, a function, and any other typedef.
NAME = re.compile(r"^typedef [^(]*\(\*(\w+)\)|^(?!typedef)[^(]*?(\w+)\(|(\w+);$")
# The guard, the includes, the C++ linkage and forward declarations.
FRAME = re.compile(r"#(ifndef|ifdef|include|endif)|struct \w+;")


@dataclass(frozen=True)
class Item:
    comment: list[str]
    code: list[str]

    @property
    def constants(self) -> list[tuple[str, str]]:
        """The names and values, if it is made of macros."""
        return [(found[1], found[2]) for found in map(DEFINE.fullmatch, self.code) if found]

    @property
    def name(self) -> str:
        bare = " ".join(line.strip() for line in self.code if not line.strip().startswith("//"))
        found = NAME.search(bare)
        if found is None:
            raise ValueError(f"this is no declaration: {bare}")
        return found[1] or found[2] or found[3]


@dataclass(frozen=True)
class Section:
    title: str
    introduction: list[str]
    items: list[Item] = field(default_factory=list)


def parse(header: Path, title: str) -> list[Section]:
    """The first section has this title, the opening comment, and all before the first heading."""
    sections: list[Section] = []
    for paragraph in header.read_text(encoding="utf-8").strip().split("\n\n"):
        lines = paragraph.strip("\n").split("\n")
        comment = [line[3:] for line in takewhile(lambda line: line.startswith("//"), lines)]
        code = lines[len(comment) :]
        if not sections:
            sections.append(Section(title, comment))
        elif heading := HEADING.fullmatch(lines[0]):
            sections.append(Section(heading[1], comment[1:]))
        elif not (code and FRAME.match(code[0])):
            if not comment or not code:
                raise ValueError(f"{header}: expected a comment and a declaration:\n{paragraph}")
            sections[-1].items.append(Item(comment, code))
    return sections
