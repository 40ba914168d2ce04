"""Where the files are that tests read."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
KNOWN_FAULTS = ROOT / "tests" / "compiler_core" / "passes" / "known_faults"
