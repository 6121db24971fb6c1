"""Importing a user's file."""

from pathlib import Path

import pytest

import her
from her.base.imports import find


def test_a_file_that_raised_is_run_again_once_it_is_mended():
    path = Path("json.py").resolve()  # its plain name leads to a library
    path.write_text("early = 1\nraise ValueError('broken')\n")
    with pytest.raises((her.InputError, ValueError), match="broken"):
        find(f"{path}:early")
    path.write_text("early = 'mended'\n")
    assert find(f"{path}:early") == "mended"
