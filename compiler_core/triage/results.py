"""Gets the last step's outputs from whatever the user deploys, and compares them with the source's."""

from dataclasses import dataclass

from .kernel_checks import DEVICE, check_kernels
from .outputs import OutputChecks, Outputs, furthest
from .program import check_program
from .record_checks import RECORDING_RUNTIME, check_user_records
from .report import INTERPRETER
from .runtime import RuntimeChecks, TriageOptimiser, halves_in


@dataclass
class Results:
    """`distance` is of the output that is furthest off, and `engine` what has computed that."""

    distance: float | None = None
    engine: str = INTERPRETER

    def check(self, outputs: OutputChecks, is_finished: bool, triage_optimiser: TriageOptimiser) -> None:
        """Without `is_finished`, a step has failed, and only those before it can be run."""
        graphs, findings, request = outputs.graphs, outputs.findings, outputs.request
        abilities, last = graphs.abilities, len(graphs.steps) - 1
        outputs.note_nans()
        deployed: Outputs | None = None
        if request.device:
            self.engine = f"{DEVICE}, beside {INTERPRETER}"
            deployed = check_kernels(outputs, request.device) if is_finished else None
        elif request.recorded:
            self.engine = f"{RECORDING_RUNTIME}, beside {INTERPRETER}"
            deployed = check_user_records(outputs, last) if is_finished and graphs.is_fed(last) else None
        elif abilities.arena and is_finished and not findings.culprit:
            graphs.progress(1, "Running the program in its planned memory")
            deployed = check_program(outputs, abilities.arena)
        elif abilities.executor:
            deployed = RuntimeChecks(outputs, abilities.executor, triage_optimiser).run()
            self.engine = (
                abilities.executor.engine if deployed is not None or findings.culprit else INTERPRETER
            )
        self.distance = furthest(deployed, outputs.source)[1] if deployed and outputs.source else None
        is_open = is_finished and not abilities.arena and not request.is_recorded
        interpreted = self._interpret(outputs, deployed) if is_open else None
        if request.expected and (interpreted or deployed):
            outputs.check_expected(interpreted or {}, deployed)

    def _interpret(self, outputs: OutputChecks, deployed: Outputs | None) -> Outputs | None:
        """A runtime on a CPU computes most half floats in float32, and hides what a GPU or an NPU shows."""
        graphs, findings, source = outputs.graphs, outputs.findings, outputs.source
        position = len(graphs.steps) - 1 if findings.position is None else findings.position
        if (deployed and not findings.culprit and not graphs.is_lossy) or not graphs.is_fed(position):
            return None
        final = graphs.outputs(position)
        halves = " and ".join(sorted(map(str, halves_in(graphs.steps[position].graph))))
        if (halves or not deployed) and not findings.culprit and outputs.is_too_far(final):
            outputs.blame_rounding(source, outputs.request.wants_equal_integers)
        ours, theirs = (furthest(each, source)[1] for each in (final, deployed or final))
        if final and source and not deployed:
            self.distance = ours
        elif final and max(ours, theirs) > max(outputs.tolerance, 2 * min(ours, theirs)):
            figures = f"the outputs are {theirs:.2g} off in {self.engine}, and {ours:.2g} in {INTERPRETER}"
            findings.notes.append(figures + _why(ours > theirs, halves, findings.culprit is not None))
            if halves and ours > theirs:
                self.distance, self.engine = ours, f"{INTERPRETER} in true {halves}, beside {self.engine}"
        return final


def _why(is_runtime_nearer: bool, halves: str, has_culprit: bool) -> str:
    if is_runtime_nearer and halves:
        return f": on a CPU the runtime computes many {halves} ops in float32, unlike a GPU or an NPU"
    if has_culprit and not is_runtime_nearer:
        return ", which runs the graph as it is written"
    return ": they round in other places, and the model amplifies that"
