"""The agent: inputs, networks, losses and the learner. It knows nothing of relabelling."""
