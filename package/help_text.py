"""Reads a program's commands and options from what CLI11 prints for --help."""
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field

TEXT_COLUMN = 30


@dataclass
class Parameter:
    names: list[str]
    text: str
    value: str = ""  # Empty for a flag.
    choices: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    @property
    def takes_path(self) -> bool:
        return self.value.startswith(("FILE", "DIR", "FOLDER", "PATH"))


@dataclass
class Command:
    words: list[str]  # As typed, from the program's name on.
    text: str
    usage: str
    positionals: list[Parameter] = field(default_factory=list)
    options: list[Parameter] = field(default_factory=list)
    commands: list["Command"] = field(default_factory=list)

    def walk(self) -> Iterator["Command"]:
        yield self
        for command in self.commands:
            yield from command.walk()


def rows(lines: list[str]) -> Iterator[tuple[str, str]]:
    """The two columns of a section. A left one that is too wide has its text on the next line."""
    for row in re.split(r"\n(?! {%d})" % TEXT_COLUMN, "\n".join(lines)):
        first, *more = row.split("\n")
        cut = len(first) if more and first[TEXT_COLUMN - 2:TEXT_COLUMN] != "  " else TEXT_COLUMN
        if row.startswith("  "):
            yield first[:cut].strip(), " ".join(part.strip() for part in (first[cut:], *more)).strip()


def read_option(left: str, text: str) -> Parameter:
    """`left` is like "--port UINT:INT in [1 - 65534]=7424" or "--hash TEXT:{md5,c4} Needs: --mhl"."""
    left, *relations = re.split(r" (?=Needs:|Excludes:)", left)
    names, _, rest = left.partition(" ")
    option = Parameter([re.sub(r"\{.*", "", name) for name in names.split(",")], text)
    rest = rest.replace(" REQUIRED", "").removesuffix(" ...")
    if choices := re.search(r":\{(.*?)\}", rest):
        option.choices = choices[1].split(",")
    if bounds := re.search(r" in \[(\S+) - (\S+)\]", rest):
        option.remarks.append(f"From {bounds[1]} to {bounds[2]}")
    # In NAME=PATH the equals sign is part of the value's name.
    if default := re.search(r"=(?![A-Z]+$)(.+)$", rest):
        option.remarks.append(f"Default: {default[1]}")
        rest = rest[:default.start()]
    option.remarks += ["Required"] * ("REQUIRED" in left) + relations
    value = re.sub(r":(\{|\w+ in \[|POSITIVE|NONNEGATIVE).*", "", rest)
    option.value = "|".join(option.choices) or re.sub(r"^(U?INT|FLOAT)$", "N", value)
    return option


def read_command(program: str, words: list[str]) -> Command:
    printed = subprocess.run([program, *words[1:], "--help"], check=True, capture_output=True, text=True).stdout
    head, *sections = printed.split("\n\n")
    text, _, usage = head.partition("Usage: ")
    command = Command(words, " ".join(text.split()), usage.strip())
    for heading, *lines in (section.strip("\n").split("\n") for section in sections):
        for left, text in rows(lines):
            if left.startswith("-"):
                command.options.append(read_option(left, text))
            elif heading == "Positionals:":
                command.positionals.append(Parameter([left.split()[0]], text))
            elif heading == "Subcommands:":
                command.commands.append(read_command(program, [*words, left.split(",")[0]]))
    return command
