"""Three stages on live environments. `python curriculum.py FOLDER UPDATES` dies after so many."""

import os
import signal
import sys

from agents import point, small
from toy_tasks import Bumper, Dense


def curriculum(folder, callback=None, **settings):
    agent = small(point(), run_dir=folder, resume_if_exists=True, **settings)
    scores = [agent.learn(120, callback).evaluate(5)["return"].mean()]
    agent.learn(200, callback, env=point(Bumper, effort=0.1), keep_buffer=True, lr_actor=3e-4)
    scores.append(agent.evaluate(5)["return"].mean())
    agent.learn(120, callback, env=point(Dense), keep_buffer=True)
    return [*scores, agent.evaluate(5)["return"].mean()]


def die(agent, metrics):
    if metrics["updates"] == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    print(*curriculum(sys.argv[1], die, exact=True))
