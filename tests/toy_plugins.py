"""Plugins that use the stages which the worked ideas leave out."""

import collections

import gymnasium
import numpy as np
import torch
from torch import nn

import her


class Narrowed(gymnasium.Wrapper):
    """A curriculum: goals lie near the start at first, and further off with each episode."""

    def __init__(self, env):
        super().__init__(env)
        self.episodes = 0

    def reset(self, **options):
        self.env.reset(**options)
        self.episodes += 1
        point = self.unwrapped
        point.goal = point.position + min(1, self.episodes / 100) * (point.goal - point.position)
        return point.observe(), {}


class Curriculum(her.Plugin):
    def wrap(self, env):
        return Narrowed(env)


class SineActor(nn.Module):
    def __init__(self, shapes, width):
        super().__init__()
        self.register_buffer("frequencies", torch.randn(shapes.inputs, width))
        self.head = nn.Linear(width, shapes.actions)

    def forward(self, inputs):
        return self.head((inputs @ self.frequencies).sin()).tanh()


class OwnActor(her.Plugin):
    def __init__(self, width=8):
        self.width = width

    def actor(self, shapes):
        return SineActor(shapes, self.width)


class Curious(her.Plugin):
    """Random network distillation, with a little of every other stage."""

    def __init__(self):
        self.lengths, self.visits = collections.deque(maxlen=3), collections.defaultdict(int)
        self.bonus, self.own_rng = 0.5, np.random.default_rng(0)

    def settings(self, env):
        return {"n_step": 3, "gamma": self.run.config.gamma**2}

    def steer(self, rng):
        drift = rng.normal(0, 0.1, 2) + self.own_rng.normal(0, 0.1, 2)
        return lambda t, state, action: action + drift

    def store(self, episode, rng):
        self.lengths.append(len(episode))
        self.visits[tuple(np.sign(episode.states[-1, :2]).tolist())] += 1

    def reshape(self, step):
        networks, inputs = self.run.networks, self.run.inputs(step.next_states)
        surprise = (networks["student"](inputs) - networks["teacher"](inputs)).square().mean(1)
        step.rewards += self.bonus * surprise.cpu().numpy()

    def cut_return(self, step):
        return np.abs(self.run.actions(step.states) - step.actions).max(axis=1) > 0.5

    def transform(self, transitions, rng):
        transitions.extras["jitter"] = rng.normal(0, 0.1, (len(transitions.rewards), 1))

    def columns(self):
        return {"corners": len(self.visits), "bonus": self.bonus}

    def networks(self, shapes):
        teacher = nn.Linear(shapes.inputs, 3).requires_grad_(False)
        return {"student": her.Mlp([shapes.inputs, 8, 3]), "teacher": teacher}

    @her.loss(trains="student")
    def distillation_loss(self, networks, batch):
        inputs = batch.inputs + batch.extras["jitter"]
        return (networks["student"](inputs) - networks["teacher"](inputs)).square().mean()

    def end_cycle(self, controls):
        self.bonus *= 0.5
        controls.rates["actor"] *= 0.9
        controls.noise.random_eps *= 0.9
        layer = controls.networks["actor"].body.layers[0]
        idlest = layer(controls.sample(16).inputs).relu().sum(dim=0).argmin()
        layer.weight[idlest] = torch.randn_like(layer.weight[idlest])
        controls.reset_momentum(layer.weight, idlest)
        return {"remembered": sum(map(len, controls.of_workers("lengths")))}


def halved(env):
    """A wrapper that changes what the observations mean."""
    return gymnasium.wrappers.TransformObservation(
        env, lambda seen: {**seen, "observation": seen["observation"] / 2}, env.observation_space
    )


class Noisy(gymnasium.ObservationWrapper):
    def observation(self, seen):
        noise = self.np_random.normal(0, 0.005, len(seen["observation"]))
        return {**seen, "observation": seen["observation"] + noise}


class Reporting(gymnasium.Wrapper):
    def step(self, action):
        *rest, info = self.env.step(action)
        more = {"t": self.unwrapped.t, "Arm": {"is hot": np.True_}, "text": "a", "nan": np.nan}
        return *rest, info | more


class Still(gymnasium.ActionWrapper):
    def action(self, action):
        return 0 * action


def negated(env):
    return gymnasium.wrappers.TransformObservation(
        env, lambda seen: {key: -x for key, x in seen.items()}, env.observation_space
    )


class LayeredCritic(nn.Module):
    """Random layers, stateful ones, and a buffer that is assigned anew in each pass."""

    def __init__(self, shapes):
        super().__init__()
        first = nn.utils.parametrizations.spectral_norm(
            nn.Linear(shapes.inputs + shapes.actions, 8)
        )
        self.body = nn.Sequential(first, nn.BatchNorm1d(8), nn.Dropout(0.2), nn.RReLU())
        self.memory, self.head = nn.GRU(8, 4), nn.utils.spectral_norm(nn.Linear(4, 1))
        self.register_buffer("level", torch.zeros(()))
        self.register_buffer("ceiling", torch.tensor(torch.inf))

    def forward(self, inputs, actions):
        hidden = self.memory(self.body(torch.cat([inputs, actions], 1))[None])[0][0]
        if self.training:
            self.level = 0.9 * self.level + 0.1 * hidden.detach().mean()
        return self.head(hidden - self.level).squeeze(1).minimum(self.ceiling)


class Layered(her.DDPG):
    def actor(self, shapes):
        hidden = nn.Linear(shapes.inputs, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.ReLU()
        return nn.Sequential(*hidden, nn.Linear(8, shapes.actions), nn.Tanh())

    def critic(self, shapes):
        return LayeredCritic(shapes)

    def explore(self, actor, inputs, noise):
        return actor(inputs + 0.1 * torch.randn_like(inputs))

    def targets(self, networks, batch):
        return super().targets(networks, batch) + 0.1 * torch.randn_like(batch.rewards)


class Recurrent(her.Plugin):
    def networks(self, shapes):
        return {"memory": nn.LSTM(shapes.inputs, shapes.actions)}

    @her.loss(trains=("memory", "actor"))
    def memory_loss(self, networks, batch):
        return (networks["memory"](batch.inputs)[0] - networks.actor(batch.inputs)).square().mean()


class Counting(her.Plugin):
    """Counts each cycle's steps in four ways, and a loss's rows."""

    of_the_class, functions = [], [sum]

    def __init__(self):
        self.lengths, self.steps, self.scale = [], 0, np.ones(1)

    def store(self, episode, rng):
        self.lengths.append(len(episode))
        self.of_the_class.append(len(episode))
        self.steps += len(episode)

    def columns(self):
        return {"ever": self.functions[0](self.of_the_class), "scale": self.scale[0]}

    @her.loss(trains=())
    def rows(self, networks, batch):
        return batch.rewards.new_tensor(len(batch.rewards))

    def end_cycle(self, controls):
        listed, added = sum(map(sum, controls.of_workers("lengths"))), controls.of_workers("steps")
        self.lengths, self.steps = [], 0
        self.scale[0] *= 2
        controls.noise.noise_eps = 20 / listed
        return {"listed": listed, "added": sum(added)}


class SameDdpg(her.DDPG):
    """It changes nothing."""


class Impatient(her.Plugin):
    def settings(self, env):
        return {"patience": 3}


class LogsRewards(her.Plugin):
    @her.loss(trains=())
    def batch_reward(self, networks, batch):
        mean = batch.rewards.mean()
        return mean, {"twice_the_reward": 2 * mean}
