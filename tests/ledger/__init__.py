"""Six laws that hold wherever features meet, checked against a task that keeps a ledger.

A seed draws a kind of task and a way to use it (`draws`). `trial` runs that, while the task writes
down all that is done to it (`records`) and a plugin notes what is stored and sampled (`spy`). Each
file in `laws` compares the two by the manual's formulas. Only her's public names are used.

    pytest tests/ledger                         # the quick sample
    PYTHONPATH=tests python -m ledger 0 1999    # any seeds, with a summary by law

To add a feature, give it an option in `draws`, turn that into settings in `trial`, and teach the
laws what it promises. Each option has a random stream of its own, so the others stay as they are.
"""
