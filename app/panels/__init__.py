"""The parts of the page. base.py says how to write one, and catalog.py lists them all.

canvas/      the scene that the canvas draws
shell/       what surrounds the canvas: header, steps, caption, search and dialogs
inspector/   the selected node, section by section
passes/      the Changes, Rule, Problems, Layout and Source tabs, and a node's history
timeline/    the Timeline and Schedule tabs
memory/      the Memory tab
triage/      the Triage tab
precision/   the Precision and int8 tabs
tuning/      the Compare and Advisor tabs
widgets/     the parts that panels are made of

A new tab of one file goes beside those on its subject; one of several files gets a folder of its own.
"""
