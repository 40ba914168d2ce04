"""The passes that know nothing of the device. One file a pass, with its rules beside it."""
