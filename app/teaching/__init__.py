"""Lessons and the bug gallery. Their files are in sample_graphs/, and their routes in server/.

library.py finds a lesson, parser.py reads it, figures.py evaluates the calls between its double braces, and
rendering.py writes it out. exercises.py grades a reader's attempt, and checker.py tests a whole lesson.
A new function for lessons to call goes in one of the `*_functions.py` files.
"""
