"""A small MPI vocabulary that also works in one process with no MPI library.

This package is the only importer of mpi4py. It knows nothing of HER and is not public.
"""
