"""Should workers sum or average their gradients? run.py makes the whole study."""
