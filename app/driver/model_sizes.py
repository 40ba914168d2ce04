"""The sizes that one compilation is for: those that its settings give, and what follows from them."""

from collections.abc import Mapping, Sequence

import numpy as np

from compiler_core.ir import Dim
from compiler_core.ir.dims import format_shape
from compiler_core.metadef import Code, Diagnostic, Severity, Value
from compiler_core.passes.graph.specialize import bind_sizes, default_warning, given_sizes
from compiler_core.support.errors import PasslensError

from ..loading.decoder_roles import find_decoder
from ..loading.decoders import Decoder, Phase, phase_of
from ..loading.input_shapes import (
    OpenShape,
    Shapes,
    closed_shapes,
    fixed_only,
    named_sizes,
    narrowed,
    read_dims,
    read_shapes,
    require_within,
)
from ..loading.inputs import declared_shapes, shapes_of
from .compilers import Compiler

Values = Mapping[str, Value]


class ModelSizes:
    """`shapes` lacks the inputs whose sizes `specialize` is left to guess."""

    def __init__(self, compiler: Compiler, given: Values | None, calibration: Sequence[Values]) -> None:
        self._compiler, self._graph, settings = compiler, compiler.graph, compiler.settings
        self._given, self._calibration, self._declared = given, calibration, declared_shapes(self._graph)
        self.decoder = None if compiler.source.is_opaque else find_decoder(self._graph, compiler.registry)
        self.warnings: list[Diagnostic] = []
        asked = phase_of(settings.prefill, settings.decode)
        dims = named_sizes(read_dims(settings.dim), self._declared)
        self._is_asked = bool(asked or dims)
        shapes = self._agreed(read_shapes(settings.input_shape), asked, dims)
        known = _together(dims, given_sizes(self._graph, shapes), "--dim")
        # The inputs of which the user has chosen a size, and whether that has left a decoder's phase open.
        self.bound = {
            *settings.shapes,
            *(x for x, shape in self._declared.items() if dims.keys() & {*(shape or ())}),
        }
        self.is_phase_open, self._chosen = False, known
        self.phase: Phase | None = None
        self.values: dict[str, int] = {}  # of the inputs that other sizes depend on
        if self.decoder:
            self.phase = self._phase(self.decoder, asked)
            known = self._with_phase(self.decoder, self.phase, bool(asked))
            self.values = self.decoder.bound_values(self.phase)
            self.values |= {x: int(given[x].item()) for x in self.values if given and np.size(given[x]) == 1}
        elif asked:
            raise PasslensError(
                "--prefill and --decode are for a decoder with a KV cache, and this model takes no "
                "tokens with a cache that they fill; bind its sizes with --dim or --input-shape"
            )
        self.shapes = self._completed(shapes, known) if dims or self.decoder else shapes

    def phase_of(self, shapes: Mapping[str, tuple[int, ...]]) -> Phase | None:
        if not self.decoder or not self.phase or shapes == self.shapes:
            return self.phase
        return self.decoder.phase(given_sizes(self._graph, shapes), self.phase.cached)

    def shapes_for(self, phase: Phase, batch: int | None = None) -> Shapes:
        """A decoder's in another phase. Its other sizes stay."""
        assert self.decoder is not None
        known = given_sizes(self._graph, self.shapes)
        self.decoder.require_possible(
            phase, {x: n for x, n in self._chosen.items() if x in self.decoder.room}
        )
        sizes = self.decoder.sizes(phase, batch or self.decoder.batch_size(known), self._chosen)
        return dict(bind_sizes(self._graph, {}, known | sizes).shapes)

    def _phase(self, decoder: Decoder, asked: Phase | None) -> Phase:
        known, phase = self._chosen, decoder.phase(self._chosen)
        if self._given and (cached := decoder.cached_in(self._given, phase.tokens)) is not None:
            phase = Phase(phase.tokens, cached)
            if asked and asked != phase:
                raise PasslensError(f"the inputs are those of {phase}, and not of {asked}")
        lengths = (*decoder.tokens, *decoder.cached, *decoder.total)
        self.is_phase_open = not asked and not self._given and known.keys().isdisjoint(lengths)
        if self.is_phase_open:
            message = f"no lengths were given for this decoder, so it is compiled for {phase}"
            hint = "Set them with --prefill N or --decode N, or with --inputs."
            self.warnings.append(_assumed(message, str(phase), hint))
        return asked or phase

    def _with_phase(self, decoder: Decoder, phase: Phase, is_asked: bool) -> dict[Dim, int]:
        known = self._chosen
        is_whole = all(
            x in known for shape in self._declared.values() for x in shape or () if not isinstance(x, int)
        )
        sizes = {} if is_whole and not is_asked else decoder.sizes(phase, decoder.batch_size(known), known)
        if is_asked:
            _together(sizes, known, f"--{'decode' if phase.cached else 'prefill'}")
        if not self._given:  # padding may keep real positions below the number of tokens
            decoder.require_possible(phase, known)
        return sizes | known

    def _narrowed(
        self, named: Mapping[str, OpenShape], asked: Phase | None, dims: Mapping[Dim, int]
    ) -> Mapping[str, OpenShape]:
        """A decoder's open sizes hold only together, so they take those of a phase wherever they can."""
        if (decoder := self.decoder) is None:
            return named
        pairs = [
            x
            for name, sizes in named.items()
            for x in zip(self._declared.get(name) or (), sizes, strict=False)
        ]
        known = {dim: size for dim, size in pairs if isinstance(size, int)} | dict(dims)
        longest = {
            x: size.most
            for x, size in pairs
            if x in decoder.tokens and not isinstance(size, int) and size.most
        }
        usual = (
            decoder.sizes(asked or decoder.phase(longest | known), decoder.batch_size(known), known) | known
        )
        return {name: narrowed(sizes, self._declared.get(name), usual) for name, sizes in named.items()}

    def _completed(self, shapes: Shapes, known: Mapping[Dim, int]) -> Shapes:
        binding = bind_sizes(self._graph, shapes, known)
        guessed = (node for node in self._graph.input_nodes if node.attrs["name"] in binding.defaulted)
        self.warnings += [default_warning(node, binding) for node in guessed]
        return dict(binding.shapes)

    def _agreed(self, named: Mapping[str, OpenShape], asked: Phase | None, dims: Mapping[Dim, int]) -> Shapes:
        """The shapes of `input_shape` and of the given values together; or else the calibration's."""
        cut_away = declared_shapes(self._compiler.source.graph).keys() - self._declared.keys()
        named = {name: sizes for name, sizes in named.items() if name not in cut_away}
        shapes = fixed_only(named)
        for name, sizes in shapes_of(self._graph, self._given).items() if self._given else ():
            if shapes.setdefault(name, sizes) != sizes:
                raise PasslensError(
                    f"the shape of {name} is given as {shapes[name]}, but its value has {sizes}"
                )
        if self._calibration and not shapes and not self._is_asked:
            shapes = shapes_of(self._graph, self._calibration[0])
        if still_open := {name: sizes for name, sizes in named.items() if name not in shapes}:
            usual = bind_sizes(self._graph, {}).shapes
            known = {**dims, **given_sizes(self._graph, shapes)}
            shapes = closed_shapes(self._narrowed(still_open, asked, known), shapes, self._declared, usual)
            self.warnings += [_chosen_size(name, sizes, shapes[name]) for name, sizes in still_open.items()]
        bind_sizes(self._graph, shapes)  # a shape that does not fit is the user's mistake, not a finding
        for name, wanted in named.items():
            require_within(name, wanted, shapes[name])
        return shapes


def _together(asked: Mapping[Dim, int], known: Mapping[Dim, int], flag: str) -> dict[Dim, int]:
    for size, count in asked.items():
        if known.get(size, count) != count:
            raise PasslensError(
                f"{flag} makes {size} {count}, but the other sizes given make it {known[size]}"
            )
    return {**asked, **known}


def _chosen_size(name: str, given: OpenShape, sizes: tuple[int, ...]) -> Diagnostic:
    message = f"{name} is given as {','.join(map(str, given))}, and compiled for {format_shape(sizes)}"
    hint = "The device passes need real sizes. --inputs or --input-shape set others."
    return _assumed(message, format_shape(sizes), hint)


def _assumed(message: str, what: str, hint: str) -> Diagnostic:
    return Diagnostic(Code.DEFAULT_SIZE, message, actual=what, hint=hint, severity=Severity.WARNING)
