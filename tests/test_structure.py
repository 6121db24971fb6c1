"""What keeps the core readable: a short path, settled values and no circle of imports."""

import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
from support import trainer_for

import her

PACKAGE = Path(her.__file__).parent


def test_no_imports_form_a_circle():
    graph = grimp.build_graph("her", "mpi_utils", cache_dir=None)
    imported = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imported).static_order())) == len(graph.modules)


def test_the_core_never_sees_auto():
    files = [
        path for name in ("agent", "replay", "training") for path in (PACKAGE / name).rglob("*.py")
    ]
    assert files
    assert [path.name for path in files if '"auto"' in path.read_text()] == []


def test_no_value_in_use_is_auto():
    for preset in ("reference", "tuned"):
        config = her.Config.from_preset(preset, env_name="toy_tasks:Point-v0")
        assert "auto" not in trainer_for(config).settings.by_name().values()


def test_the_walk_through_the_code_names_every_file_that_a_cycle_runs():
    config = her.Config(env_name="FetchPush-v4", n_batches=1, hidden_sizes=(8,))
    trainer = trainer_for(config)
    files = set()

    def note_file(frame, event, _):
        path = Path(frame.f_code.co_filename)
        if event == "call" and path.is_relative_to(PACKAGE):
            files.add(path.relative_to(PACKAGE).as_posix())

    sys.setprofile(note_file)
    try:
        trainer.run_cycle()
    finally:
        sys.setprofile(None)
    walk = (PACKAGE.parent / "ARCHITECTURE.md").read_text()
    assert "agent/algorithms/ddpg.py" in files
    assert {name for name in files if name not in walk} == set()
