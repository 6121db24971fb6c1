"""The six laws. Each takes a trial, and fails with a message that begins with its name."""

from ledger.laws.actions import check_actions
from ledger.laws.counts import check_counts
from ledger.laws.rewards import check_rewards
from ledger.laws.settings import check_settings
from ledger.laws.sight import check_sight
from ledger.laws.steps import check_steps

LAWS = {
    "steps": check_steps,
    "rewards": check_rewards,
    "sight": check_sight,
    "actions": check_actions,
    "counts": check_counts,
    "settings": check_settings,
}
