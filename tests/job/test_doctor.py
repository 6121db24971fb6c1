"""`her doctor`, with a sound launcher and with a foreign one."""

from support import HER, MPICH, OPEN_MPI, run


def test_doctor_passes_under_a_launcher():
    done = OPEN_MPI.run(2, [*HER, "doctor"])
    assert done.returncode == 0, done.stdout
    assert "ok    MPI library  Open MPI" in done.stdout
    assert done.stdout.count("FetchPush-v4 builds and steps") == 1


def test_doctor_finds_a_foreign_mpirun_on_the_path():
    path = f"{MPICH.mpirun.parent}:/usr/bin:/bin"
    done = run([*HER, "doctor"], {**OPEN_MPI.variables, "PATH": path})
    assert done.returncode == 1
    assert "FAIL  ranks" in done.stdout
    assert "set MPI4PY_LIBMPI" in done.stdout
