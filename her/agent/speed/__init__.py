"""Speed beneath the learner. Nothing here changes what is learnt."""
