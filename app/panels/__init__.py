"""One module per panel: a pure function from a compilation and a view to components."""
