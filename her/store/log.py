"""The results in a run folder: the log and the two policies. Only rank 0 writes them."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from her.base.arrays import State
from her.base.files import write_whole
from her.config.settings import FIELDS
from her.store.folder import BEST_POLICY, LATEST_POLICY, PROGRESS

Row = dict[str, Any]


_OWN_COLUMNS = re.compile(
    r"run|ranks|condition|epoch|env_steps|episodes|updates|(train_)?success_rate|success_any"
    r"|mean_return|mean_q|final_distance|info_.*|goal_(moved|unreached)_rate|replica_hash"
    r"|(actor|critic)_(loss|grad_norm|step_size|eps_share)|wall_time"
    r"|time_(collect|update|allreduce|eval)"
)


def is_own_column(name: str) -> bool:
    """Of the log, or of the table that `load_runs` makes of it."""
    return name in FIELDS or bool(_OWN_COLUMNS.fullmatch(name))


class Log:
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
