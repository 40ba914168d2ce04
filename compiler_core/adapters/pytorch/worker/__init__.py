"""The code that runs beside torch, perhaps in the user's own interpreter. It needs only torch and NumPy.

for_torch.py    the jobs
scripts.py      loads the user's model
runs.py         calls it, each time from the same state.py, and results.py names what a call gives
internals.py    all of torch's private APIs: the hooks, and how to switch a rule off
recorder.py     keeps the graph after each change, as frozen.py copies it
replay.py       runs the program with the graphs of an earlier step in the place of the compiled ones
strays.py       looks for the values of Dynamo's graphs among those of eager mode
excerpts.py     writes a part of a graph as a script, with functions.py and stored.py
ranges.py       measures activations and gradients, for half precision
capture.py      runs a script that calls torch.compile itself, and captured.py writes its folder
onnx_export.py  is for our own compiler, by way of the job in for_torch_onnx.py
"""

FORMAT_VERSION = 1  # of a recording
RECORDING_FILE = "inductor.json"
CAPTURED_SCRIPT = "model.py"  # beside it, if `capture` has made the folder
NESTED = "/"  # in a node's name, after that of the nested graph that it is in
# Rules that are settings of Inductor's. Without the second, it draws the random numbers of eager mode.
FUSION, OWN_RANDOM_NUMBERS = "fusion", "own_random_numbers"
