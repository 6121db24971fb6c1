"""Nested state in an .npz file."""

from pathlib import Path

import numpy as np
import pytest
from support import write_boastful_npz

import her
from her.store.archive import load_state, save_state


def test_a_header_that_claims_more_than_the_file_holds_is_refused():
    write_boastful_npz("state.npz", ["tree"])
    with pytest.raises(her.InputError, match="is damaged"):
        load_state(Path("state.npz"))


def test_an_archive_keeps_values_and_types():
    infos = np.array([{"cost": np.float32(0.1), "force": np.arange(3), "name": "a"}, None])
    state = {"big": np.arange(100.0), "huge": 2**100, "edge": np.array([-np.inf]), "infos": infos}
    save_state(Path("state.npz"), state)
    assert repr(load_state(Path("state.npz"))) == repr(state)
