"""Every `stretto …` in the pages is one that the command line takes. None is run here."""

import re
import shlex
import subprocess

import pytest
import typer

from docs.pages import PAGES, blocks, code_spans, name_of
from stretto_cli.command_list import app_for
from support.commands import ROOT

STRETTO = typer.main.get_command(app_for())
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")


def find_command(words):
    """Gives it, and the words that follow its name."""
    command = STRETTO
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        assert words[0] in command.commands, f"There is no command {words[0]!r}."
        command, words = command.commands[words[0]], words[1:]
    return command, words


def options_of(command):
    names = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
    return {"--help", *(name for name in names if name.startswith("--"))}


def every_command(group=STRETTO):
    for name, command in group.commands.items():
        yield from every_command(command) if hasattr(command, "commands") else [(name, command)]


def calls_in(script):
    """The arguments of each `stretto` that begins a command, as a shell would split them."""
    start = r"(?:^|\$\(|\()\s*(?:\w+=\S+ )*stretto "
    for found in re.finditer(start, script := script.replace("\\\n", ""), re.MULTILINE):
        call = re.match(r"""(?:'[^']*'|"[^"]*"|[^\n#&|<>)'"])*""", script[found.end() :])
        yield shlex.split(call[0])


@pytest.mark.parametrize("script", blocks("sh"), ids=str)
def test_a_script_is_valid_and_its_calls_parse(script):
    subprocess.run(["sh", "-n"], input=script.text, text=True, check=True)
    for words in calls_in(script.text):
        command, arguments = find_command(words)
        command.make_context("stretto", arguments)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_commands_in_the_text_have_the_options_that_it_gives_them(page):
    """These are often partial, so they are not parsed."""
    for span in code_spans(page):
        if re.match(r"stretto [a-z-]", span):
            command, _ = find_command(span.split()[1:])
            assert set(OPTION.findall(span)) <= options_of(command), span


def test_the_manual_has_every_command_and_option():
    text = "\n".join(page.read_text() for page in PAGES)
    named, groups = set(OPTION.findall(text)), "token|schedule|secret|namespace"
    for name, command in every_command():
        assert re.search(rf"`(stretto )?(({groups}) )?{name}\b", text), name
        for option in command.params:
            if option.param_type_name == "option":
                assert named & {*option.opts, *option.secondary_opts}, f"{name} {option.opts[0]}"


def test_the_command_lines_page_has_no_other_option():
    known = {option for _, command in every_command() for option in options_of(command)}
    assert set(OPTION.findall((ROOT / "docs/reference/cli.md").read_text())) - known == set()
