import sys
from pathlib import Path

# `python -m` puts the working directory first on the import path. Tasks are looked up there last.
if sys.path[0] == str(Path.cwd()) and Path.cwd() != Path(__file__).parent.parent:
    del sys.path[0]

from her.cli.main import main

sys.exit(main())
