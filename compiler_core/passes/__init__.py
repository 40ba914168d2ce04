"""One file per pass, with its rules beside it."""
