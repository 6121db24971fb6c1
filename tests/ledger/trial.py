"""Does what a draw says: writes its logs, trains, resumes, warm-starts or goes on in a stage."""

from dataclasses import replace
from functools import cached_property

from ledger import matching
from ledger.building import task_settings
from ledger.draws import Draw
from ledger.kinds import TOLERANCE
from ledger.logs import record_episodes, write_episodes
from ledger.observations import GOALS, IMAGE
from ledger.runs import Run
from ledger.spy import OneStepSpy, Spy
from ledger.stateful import Smoothed

_TINY = {
    "hidden_sizes": (24, 24),
    "batch_size": 16,
    "buffer_size": 1000,
    "episodes_per_worker": 2,
    "n_cycles": 2,
    "n_batches": 3,
    "n_test_rollouts": 4,
}
# A round has from 2 to 48 steps, so small cycles often collect nothing, and large ones repeat.
_BUDGETS = {
    "epochs": {"steps_per_cycle": 0, "n_epochs": 2},
    "small cycles": {"steps_per_cycle": 7, "total_steps": 33},
    "large cycles": {"steps_per_cycle": 30, "total_steps": 90},
}
_SHAPING = {"move_bonus": 0.5, "near_miss": 0.6, "truncation_cost": 2.0}
_EXPLORING = {"patience": 2, "waypoints": 30, "nudge": 0.8, "goal_noise": 1.0}
_STATE = {
    "history": {"history": 3},
    "memory": {"memory": "gru"},
    "own and history": {"history": 2},
}
_STAGES = {
    "rates": {"lr_actor": 0.0003},
    "buffer size": {"buffer_size": 900},
    "task, steps kept": {"keep_buffer": True},
    "task, steps left": {"keep_buffer": False},
}
_REFUSED_CHANGES = ("new entry", "actor keys")


class Trial:
    def __init__(self, draw: Draw, folder):
        self.draw = draw
        self.folder = folder
        self.logged = record_episodes(draw) if draw.use.logs else []
        if self.logged:
            write_episodes(folder / "logs.npz", self.logged, draw.use)

    @cached_property
    def runs(self):
        """The finished runs that the spy has watched."""
        use = self.draw.use
        first = self.new_run("first")
        first.is_live = use.live  # Its twin has the task's name.
        first.train(stops_early=use.resumes)
        if use.resumes:
            first.resume()
        if use.stage:
            return [first, self._second_stage(first)]
        if not use.warm_start or self.expects_refusal:
            return [first]
        warm = self.new_warm_run()
        warm.train()
        return [first, warm]

    @property
    def expects_refusal(self):
        return self.draw.use.warm_change in _REFUSED_CHANGES

    @property
    def plugins_that_act(self):
        return [Smoothed] if self.draw.use.has_own_state else []

    def new_run(self, name, **changes):
        kind = self.draw.kind
        use = self.draw.use
        asked = self._settings_for(kind) | self._settings_of_logs() | changes
        penalties_count = use.has_task and use.logged_rewards == "own"
        return Run(kind, use.preset, asked, self.folder / name, self.logged, penalties_count)

    def new_warm_run(self):
        use = self.draw.use
        kind = self._kind_after_change()
        source = self.folder / "first"
        if use.warm_start == "policy file":
            source /= "policy.safetensors"
        # With no noise, the first episodes show the actions with which training begins.
        asked = self._settings_for(kind) | {"init_from": str(source), "noise_eps": 0.0}
        asked["seed"] += 1
        if use.warm_change == "actor keys":
            asked["actor_keys"] = GOALS
        run = Run(kind, use.preset, asked, self.folder / "warm", source=source)
        if not run.is_single_instance:  # There, her must leave out random actions unasked.
            asked["random_eps"] = 0.0
        return run

    def _second_stage(self, first):
        use = self.draw.use
        kind = self.draw.kind
        changes = _STAGES[use.stage] | {"noise_eps": 0.0, "random_eps": 0.0}
        asked = dict(first.asked)
        if "keep_buffer" in changes:
            kind = _with_other_rewards(kind)
            changes |= task_settings(kind)
            if asked.pop("dataset", None) and changes["keep_buffer"] and not kind.is_discrete:
                asked["demo_batch_size"] = asked["batch_size"] // 2
        if "n_epochs" in asked:
            changes["n_epochs"] = 2 * asked["n_epochs"]
        stage = replace(
            self.new_run("stage"),
            kind=kind,
            asked=asked | changes | {"n_epochs": asked.get("n_epochs")},
            source=first.folder,
            is_live=use.live,
            earlier=first,
        )
        stage.logged_penalties_count &= kind.levels == first.kind.levels
        if changes.get("keep_buffer", True):
            stage.kept = [episode for _, episode in matching.collected(first)]
        elif use.is_offline:
            stage.logged = []
        stage.train_as_a_stage(asked.get("total_steps"), changes)
        return stage

    def _kind_after_change(self):
        kind = self.draw.kind
        if self.draw.use.warm_change == "rewards":
            return _with_other_rewards(kind)
        changes = {
            "wider actions": {"action_range": 3.0},
            "narrower actions": {"action_range": 0.1},
            "new entry": {"observations": "entries"},
        }
        return replace(kind, **changes.get(self.draw.use.warm_change, {}))

    def _settings_for(self, kind):
        use = self.draw.use
        settings = _TINY | _BUDGETS[use.budget] | task_settings(kind)
        settings["seed"] = self.draw.seed
        settings["algorithm"] = use.algorithm
        settings["eager"] = use.eager
        settings["num_workers"] = use.workers
        settings["plugins"] = [OneStepSpy if use.needs_one_step else Spy]
        settings["plugins"] += self.plugins_that_act
        settings |= _STATE.get(use.state, {})
        if use.lock_step:
            settings["num_envs"] = 3
        elif use.live and kind.batch == "none":  # The twin must take its episodes in turn too.
            settings |= {"num_envs": 1, "exact": True}
        if use.n_step:
            settings["n_step"] = use.n_step
        if use.shaping:
            settings[use.shaping] = _SHAPING[use.shaping]
        if use.exploring:
            settings[use.exploring] = _EXPLORING[use.exploring]
        if not use.actor_sees_all:
            settings["actor_keys"] = (*GOALS, IMAGE) if kind.observations == "image" else GOALS
        if use.asks_single_instance:
            settings["single_instance"] = True
        return settings

    def _settings_of_logs(self):
        use = self.draw.use
        path = str(self.folder / "logs.npz")
        if not use.logs:
            return {}
        if use.logs == "demos":
            return {"demos": path, "demo_batch_size": 6}
        if use.has_task:
            return {"dataset": path}
        tolerance = (TOLERANCE * self.draw.kind.scale,)
        return {"dataset": path, "env_name": "none", "env_kwargs": {}, "goal_tolerance": tolerance}


def _with_other_rewards(kind):
    """A wrapper's rewards are fixed, so there the task changes its goals otherwise."""
    if kind.is_wrapped:
        return replace(kind, goal_changes=not kind.goal_changes)
    return replace(kind, levels=(kind.hit + 2, kind.miss - 18))
