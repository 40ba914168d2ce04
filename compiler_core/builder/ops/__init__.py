"""The functions of `passlens.ops`, one file a family."""
