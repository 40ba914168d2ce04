"""Other people's compilers: their dumps become the same trace as ours."""
