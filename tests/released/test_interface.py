"""interface.txt lists what users may rely on. Add lines to it, and never change or remove one."""

import inspect
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer

import streamvec
from streamvec.cli.main import app
from streamvec.sklearn import SparseVectorizer


def arguments(name, function):
    for place, each in enumerate(
        each for each in inspect.signature(function).parameters.values() if each.name != "self"
    ):
        how = "keyword" if each.kind is each.KEYWORD_ONLY else "any" if each.kind is each.VAR_KEYWORD else place
        yield f"{name}({each.name}) {how}{'' if each.default is each.empty else ' optional'}"


def python_names(name, value):
    yield name
    if inspect.isfunction(value):
        yield from arguments(name, value)
    elif inspect.isclass(value):
        ours = [base for base in value.__mro__ if base.__module__.startswith("streamvec.")]
        yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-1] if issubclass(base, Exception))
        if not issubclass(value, Exception):
            yield from arguments(name, value)
        for member in sorted({key for base in ours for key in (*vars(base), *inspect.get_annotations(base))}):
            if not member.startswith("_"):
                yield from python_names(f"{name}.{member}", getattr(value, member, None))


def choices(hint):
    return get_args(hint) if get_origin(hint) is Literal else [x for part in get_args(hint) for x in choices(part)]


def interface():
    for name in dir(streamvec):
        yield from python_names(name, getattr(streamvec, name))
    yield from python_names("sklearn.SparseVectorizer", SparseVectorizer)
    program = typer.main.get_command(app)
    for name, command in {"": program, **program.commands}.items():
        yield (prefix := f"streamvec {name}".strip())
        hints = inspect.signature(command.callback).parameters
        for each in command.params:
            spellings = [each.name.upper()] if each.param_type_name == "argument" else each.opts + each.secondary_opts
            for spelling in spellings:
                yield f"{prefix} {spelling}{' required' * each.required}"
                yield from (f"{prefix} {spelling} {choice}" for choice in choices(hints[each.name].annotation))


def test_the_interface_is_the_listed_one():
    listed, found = set(Path(__file__).with_name("interface.txt").read_text().splitlines()), set(interface())
    assert sorted(listed - found) == [], "a released name is gone"
    assert sorted(found - listed) == [], "list these, or make them private"


def test_a_corpus_a_run_and_a_store_show_nothing_else(topics, topics_run, topics_store):
    for each in (topics, topics_run, streamvec.open(topics_store)):
        assert [name for name in vars(each) if not name.startswith("_")] == ["path"]
