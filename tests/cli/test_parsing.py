"""No part of a command line is silently dropped or misplaced."""

import shlex

import pytest
import typer

from streamvec.cli.main import program

COMMANDS = typer.main.get_command(program()).commands


def parsed(line):
    name, *arguments = shlex.split(line)
    return COMMANDS[name].make_context(name, arguments).params


def refusal(line):
    with pytest.raises(Exception) as raised:
        parsed(line)
    assert raised.value.exit_code == 2
    return raised.value.message


@pytest.mark.parametrize("name", COMMANDS)
def test_no_option_overrides_itself(name):
    for option in COMMANDS[name].params:
        if option.param_type_name == "option" and not option.multiple and not option.is_flag:
            assert "only once" in refusal(f"{name} {option.opts[0]} 1 {option.opts[-1]} 2")
        elif option.secondary_opts:
            assert "only once" in refusal(f"{name} {option.opts[0]} {option.secondary_opts[0]}")


def test_a_repeat_that_loses_nothing_is_taken():
    found = parsed("similar store king --negative man -q --negative boy --quiet")
    assert (list(found["negative"]), found["quiet"]) == (["man", "boy"], True)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("contrast store she her --negative he his man", "--negative he --negative his --negative man,"),
        ("contrast store she --negative=he 'a man' -k 3", "--negative he --negative 'a man',"),
        ("contrast store --negative he his -- she her", "--negative he --negative his,"),
        ("similar store violin --without 41 42", "--without 41 --without 42,"),
        ("evaluate run --similarity a.tsv b.tsv", "--similarity a.tsv --similarity b.tsv,"),
        ("build a.csv -o out --field title body", "--field title --field body,"),
    ],
)
def test_several_values_after_a_repeatable_option_are_refused(line, advice):
    assert advice in refusal(line)


@pytest.mark.parametrize(
    "line",
    [
        "similar store king woman --negative man",
        "similar store --negative man king woman",
        "similar --negative man store -k 3 king woman",
        "similar store king -k 3 woman --negative man",
        "similar store king --negative man -- woman",
    ],
)
def test_options_may_stand_anywhere_else(line):
    found = parsed(line)
    assert (list(found["words"]), list(found["negative"])) == (["king", "woman"], ["man"])


@pytest.mark.parametrize("name", ["build", "train"])
def test_the_help_says_when_spvec_is_as_published(name):
    [rule] = (each for each in COMMANDS[name].params if each.name == "rule")
    assert "as published only with --dense-start 0" in rule.help
