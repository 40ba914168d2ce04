"""passlens: a visual debugger for graph compilers."""
