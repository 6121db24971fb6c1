"""What Python is told, and what it need not agree to."""

import json
import sys
from pathlib import Path

import pytest
from agents import small
from support import tiny

import her
from her.base.callers import called, in_callers_words
from her.base.consent import require_consent_to_import


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("Lower --batch-size.", "Lower batch_size."),
        ("Give --n-test-rollouts 0.", "Give n_test_rollouts=0."),
        ("Give --lr-actor 3e-4, or less.", "Give lr_actor=3e-4, or less."),
        ("Add --allow-import or --plugins a:B.", "Add allow_import=True or plugins a:B."),
        ("Try --no-q-filter.", "Try q_filter=False."),
        ("""Give --env-kwargs '{"a": 1}'.""", 'Give env_kwargs={"a": 1}.'),
        ("Use --resume runs/a.", 'Use her.resume("runs/a").'),
        ("Give --hidden-sizes 8 8.", "Give hidden_sizes 8 8."),
    ],
)
def test_a_flag_becomes_an_argument(written, said):
    assert in_callers_words(written) == said
    with called(is_a_command=True):
        assert in_callers_words(written) == written


@pytest.mark.parametrize(
    "text", ["There is no runs/a--seed-1.", "It is not '--fast'.", "Run `her check --env-name X`."]
)
def test_paths_quotations_and_commands_stay_as_they_are(text):
    assert in_callers_words(text) == text


def test_the_task_is_called_by_the_name_that_the_call_has_for_it():
    with pytest.raises(her.InputError, match=r"^env takes"):
        her.Agent(3)
    with pytest.raises(her.InputError, match=r"^env_name takes"):
        her.Config(env_name=3)


def test_a_run_on_an_imported_task_needs_no_consent():
    folder = her.train(tiny(env_name="toy_tasks:Point", env_kwargs={"max_episode_steps": 9}))
    assert her.evaluate(her.resume(folder, n_epochs=3), episodes=2)["length"].tolist() == [9, 9]


def test_a_module_that_is_not_imported_needs_consent(monkeypatch):
    monkeypatch.syspath_prepend(".")
    folder = small().learn(40).folder
    Path("stranger.py").write_text("open('ran', 'w')")
    manifest = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(manifest | {"env_name": "stranger:Task"}))
    with pytest.raises(her.InputError, match="allow_import=True"):
        her.Agent.load(folder)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "reference",
    ["os:system", "shutil:rmtree", "logging:FileHandler", "her:train", "agents:her.train"],
)
def test_a_file_cannot_name_an_imported_function_of_a_library(reference):
    assert reference.partition(":")[0] in sys.modules
    with pytest.raises(her.InputError, match="allow_import=True"):
        require_consent_to_import("--env-name", [reference], allow_import=False)
