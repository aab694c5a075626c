import pytest

from scripts.processes import find_program


def program(name):
    """The path of an installed program. Skips the test, naming the program, if there is none."""
    return find_program(name) or pytest.skip(f"{name} is not installed")
