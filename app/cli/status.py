"""The exit statuses."""

OK = 0
FINDING = 1
MISUSE = 2  # wrong usage, or input that cannot be read
UNCHECKED = 3  # triage found no fault, but could not check everything
SIGNALLED = 128  # plus the signal's number, as shells report it
