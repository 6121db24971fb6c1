"""`make install`, with a stand-in for Python that installs nothing."""

import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, run

PYTHON = """#!{executable}
import pathlib, platform, shutil, sys

flag, argument, *rest = sys.argv[1:]
if flag == "-c":
    sys.version_info = {version}
    platform.mac_ver = lambda: ({macos!r}, (), {chip!r})
    exec(argument)
elif argument == "venv":
    pathlib.Path(rest[0], "bin").mkdir(parents=True)
    shutil.copy(__file__, pathlib.Path(rest[0], "bin/python"))
elif "--index-url" in rest:
    sys.exit("There is no such host.")
else:
    print("pip", *rest)
"""


def install(version=(3, 11, 0), macos="", chip=""):
    for name in ("Makefile", "pyproject.toml", "requirements.lock"):
        shutil.copy(ROOT / name, name)
    python = Path("python").resolve()
    facts = {"version": version, "macos": macos, "chip": chip}
    python.write_text(PYTHON.format(executable=sys.executable, **facts))
    python.chmod(0o755)
    return run(["make", "--silent", "install", f"PYTHON={python}"], {"MAKEFLAGS": ""})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux asks torch's own index")
def test_it_goes_on_with_pypis_torch_and_says_that_it_is_large():
    done = install()
    notice, command = done.stdout.splitlines()
    assert (done.returncode, "several GB" in notice) == (0, True)
    assert command.endswith("-c requirements.lock -e .[mpich]")


@pytest.mark.parametrize(
    ("system", "refusal"),
    [
        ({"version": (3, 10, 9)}, "Python 3.11 to 3.14"),
        ({"version": (3, 14, 2)}, None),
        ({"version": (3, 15, 0)}, "Python 3.11 to 3.14"),
        ({"macos": "13.7", "chip": "arm64"}, "macOS 14 or later"),
        ({"macos": "14.0", "chip": "arm64"}, None),
        ({"macos": "15.1", "chip": "x86_64"}, "Apple silicon"),
    ],
)
def test_it_takes_only_a_system_for_which_torch_has_a_wheel(system, refusal):
    done = install(**system)
    assert Path(".venv").exists() == (done.returncode == 0) == (refusal is None)
    assert refusal is None or refusal in done.stdout
