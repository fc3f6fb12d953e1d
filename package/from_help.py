"""Writes a program's manual page and shell completions from its --help, so that they cannot go stale.

usage: python3 -m package.from_help PROGRAM PAGE_END OUTPUT_FOLDER
"""
import gzip
import re
import shlex
import subprocess
import sys
from pathlib import Path

from package.help_text import Command, Parameter, read_command


def roff(text: str) -> str:
    return "\\&" + text.replace("\\", "\\e").replace("-", "\\-")


def sentence(text: str) -> str:
    return text.removesuffix(".") + "."


def manual_entry(parameter: Parameter) -> list[str]:
    names = ", ".join(f"\\fB{roff(name)}\\fR" for name in parameter.names)
    value = f" \\fI{roff(parameter.value)}\\fR" if parameter.value else ""
    return [".TP", names + value, *(roff(sentence(text)) for text in (parameter.text, *parameter.remarks))]


def manual(program: Command, section: str, version: str) -> str:
    name = program.words[0]
    summary = program.text.split(". ")[0].removesuffix(".")
    lines = [f'.TH {name.upper()} {section} "" "{version}" Framewire', ".nh", ".ad l",
             ".SH NAME", f"{name} \\- {summary[0].lower()}{summary[1:]}",
             ".SH SYNOPSIS", ".nf", *(roff(command.usage) for command in program.walk()), ".fi",
             ".SH DESCRIPTION", roff(program.text), ".SH OPTIONS"]
    for option in program.options:
        lines += manual_entry(option)
    lines.append(".SH COMMANDS")
    for command in list(program.walk())[1:]:
        lines += [f".SS {roff(command.usage)}", roff(sentence(command.text))]
        for parameter in command.positionals + command.options:
            if "--help" not in parameter.names:
                lines += manual_entry(parameter)
    return "\n".join(lines) + "\n"


def quoted(words: list[str]) -> str:
    return shlex.quote(" ".join(words))


def bash(program: Command) -> str:
    name = program.words[0]
    values, words = [], []
    for command in program.walk():
        for option in command.options:
            if option.value:
                patterns = "|".join(quoted([*command.words, flag]) for flag in option.names)
                action = ":" if option.takes_path else f"words={quoted(option.choices)}; compopt +o default"
                values.append(f"    {patterns}) {action} ;;")
        flags = [flag for option in command.options for flag in option.names if flag.startswith("--")]
        inner = [one.words[-1] for one in command.commands]
        words.append(f"    {quoted(command.words)}) flags={quoted(flags)} words={quoted(inner)} ;;")
    return "\n".join([
        f"_{name}() {{",
        f"  local command={name} word flags words",
        '  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do',
        '    case "$command $word" in',
        f'      {"|".join(quoted(one.words) for one in program.walk())}) command+=" $word" ;;',
        "    esac",
        "  done",
        '  case "$command $3" in', *values,
        "    *) case $command in", *("  " + line for line in words), "    esac",
        "      [[ $2 != -* ]] || words=$flags ;;",
        "  esac",
        '  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$2")',
        "}",
        f"complete -o default -F _{name} {name}", ""])


def zsh_function(command: Command) -> list[str]:
    def escaped(text: str) -> str:
        return re.sub(r"[][:\\]", r"\\\g<0>", text)

    specifications = []
    for option in command.options:
        action = "_files" if option.takes_path else f"({' '.join(option.choices)})" if option.choices else " "
        value = f":{escaped(option.value)}:{action}" if option.value else ""
        specifications += [f"*{flag}{'=' * bool(value)}[{escaped(option.text)}]{value}" for flag in option.names]
    function = "_" + "_".join(command.words)
    after = []
    if command.commands:
        specifications += ["1: :->command", "*:: :->rest"]
        listed = shlex.join(f"{one.words[-1]}:{one.text}" for one in command.commands)
        after = ["  case $state in",
                 f"    command) local -a commands=({listed}); _describe command commands ;;",
                 f"    rest) (( $+functions[{function}_$words[1]] )) && {function}_$words[1] ;;",
                 "  esac"]
    elif command.positionals:
        specifications.append("*: :_files")
    return [f"{function}() {{", "  local context state state_descr line", "  local -A opt_args",
            " \\\n    ".join(["  _arguments", *map(shlex.quote, specifications)]), *after, "}"]


def zsh(program: Command) -> str:
    functions = [line for command in program.walk() for line in zsh_function(command)]
    return "\n".join([f"#compdef {program.words[0]}", *functions, f'_{program.words[0]} "$@"', ""])


def main(path: str, page_end: Path, folder: Path) -> None:
    program = read_command(path, [page_end.stem])
    version = subprocess.run([path, "--version"], check=True, capture_output=True, text=True).stdout.strip()
    page = manual(program, page_end.suffix[1:], version) + page_end.read_text()
    (folder / f"{page_end.name}.gz").write_bytes(gzip.compress(page.encode(), mtime=0))
    (folder / f"{page_end.stem}.bash").write_text(bash(program))
    (folder / f"_{page_end.stem}").write_text(zsh(program))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
