"""Tables and plots. This package reads run folders and nothing else."""
