"""The public functions say what they take, and their examples run."""

import doctest
import inspect
import re
from importlib.resources import files

import pytest

import churnflow
from churnflow import checks
from churnflow.commands import COMMANDS, NEGATED

FUNCTIONS = {name: value for name in churnflow.__all__ if inspect.isfunction(value := getattr(churnflow, name))}
FUNCTIONS |= {"check_method": checks.check_method, "check_student": checks.check_student}
ONLY_ON_THE_COMMAND_LINE = {"json", "strict", *NEGATED}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_parameter_is_explicit_typed_and_explained(name):
    arguments = inspect.getdoc(FUNCTIONS[name]).partition("Args:\n")[2].partition("\n\n")[0]
    explained = ", ".join(re.findall(r"^    (\w[\w, ]*):", arguments, re.MULTILINE)).split(", ")
    parameters = inspect.signature(FUNCTIONS[name]).parameters.values()
    assert sorted(explained) == sorted(parameter.name for parameter in parameters)
    assert [item for item in parameters if item.annotation is item.empty or item.kind == item.VAR_KEYWORD] == []


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"compare", "demo"}))
def test_a_function_takes_just_its_commands_options(command):
    parameters = inspect.signature(FUNCTIONS[{"stabilize": "stabilize_version"}.get(command, command)]).parameters
    assert set(parameters) - set(NEGATED.values()) == set(COMMANDS[command][1].split()) - ONLY_ON_THE_COMMAND_LINE


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
def test_examples_run(name, store, ray_running):
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(FUNCTIONS[name]), {}, name, None, 0)
    outcome = doctest.DocTestRunner(verbose=False).run(example)
    assert (outcome.failed, outcome.attempted > 1) == (0, True)


def test_type_checkers_may_use_the_annotations():
    assert files("churnflow").joinpath("py.typed").is_file()
