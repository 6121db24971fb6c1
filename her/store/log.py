"""The results in a run folder: the log and the two policies. Only rank 0 keeps a record."""

import csv
import io
from pathlib import Path
from typing import Any

import numpy as np

from her.base.arrays import State
from her.base.files import write_whole
from her.store.folder import BEST_POLICY, LATEST_POLICY, PROGRESS

Row = dict[str, Any]


class Record:
    """The checkpoint holds all of it, so a resume puts the files back as they were at that time."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.rows: list[Row] = []
        self._policies: dict[str, bytes] = {}

    def add(self, row: Row, policy: bytes) -> None:
        self._policies[LATEST_POLICY] = policy
        if all(row["success_rate"] >= earlier["success_rate"] for earlier in self.rows):
            self._policies[BEST_POLICY] = policy
        self.rows.append(row)
        self.write()

    def write(self) -> None:
        files = {**self._policies, PROGRESS: self._as_csv()} if self.rows else {}
        for name in (LATEST_POLICY, BEST_POLICY, PROGRESS):
            if name in files:
                write_whole(self._folder / name, files[name])
            else:
                (self._folder / name).unlink(missing_ok=True)

    def state_dict(self) -> State:
        policies = {name: np.frombuffer(one, np.uint8) for name, one in self._policies.items()}
        return {"rows": self.rows, "policies": policies}

    def load_state_dict(self, state: State) -> None:
        self.rows = state["rows"]
        self._policies = {name: one.tobytes() for name, one in state["policies"].items()}

    def _as_csv(self) -> bytes:
        text = io.StringIO()
        columns = list(dict.fromkeys(name for row in self.rows for name in row))
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(self.rows)
        return text.getvalue().encode()
