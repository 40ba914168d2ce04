"""The panels around the canvas: header, steps, caption, search and dialogs."""
