"""Takes a graph from Dynamo through AOTAutograd, and makes each of its graphs callable."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import must_recompute
from torch.fx.graph import _BoxedCodeGen

from plait.torch._compile.decompositions import DECOMPOSITIONS
from plait.torch._compile.empty_parts import drop_empty_parts
from plait.torch._compile.masks import draw_masks_in_blocks
from plait.torch._compile.partition import Partition
from plait.torch._compile.placement import place
from plait.torch._compile.report import GraphReport, Kind, reporters
from plait.torch._compile.rotary import join_rotations
from plait.torch._compile.timing import Timing
from plait.torch._compile.traced import is_drawn_again, name_of, note_missing_examples


def compile_graph(module: fx.GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
    return aot_autograd(
        inference_compiler=functools.partial(_SplitGraph, "inference"),
        fw_compiler=functools.partial(_SplitGraph, "forward"),
        bw_compiler=functools.partial(_SplitGraph, "backward"),
        decompositions=DECOMPOSITIONS,
        keep_inference_input_mutations=True,
    )(module, example_inputs)


class _SplitGraph:
    """A graph of which Plait runs some segments, and PyTorch the rest."""

    def __init__(self, kind: Kind, module: fx.GraphModule, _example_inputs: object) -> None:
        note_missing_examples(module.graph)
        drop_empty_parts(module.graph)
        join_rotations(module.graph)
        placement = place(module.graph, kind == "inference")
        partition = Partition(module.graph, placement)
        draw_masks_in_blocks(partition.graph)
        # It takes a list and empties it, so that a saved tensor is freed after its last use.
        partition.graph.set_codegen(_BoxedCodeGen())
        self._boxed_call = True
        split = fx.GraphModule(module, partition.graph)
        self._forward = split.forward
        self._timing = Timing(split)
        # A card works while the host goes on, so the host's clock says nothing of it.
        self._is_timed = not placement.uses_card

        self._preparations = partition.preparations
        self._kind = kind
        self._segments = [(segment, _names(nodes)) for segment, nodes in partition.segments]
        self._left = [(name, why) for n, why in placement.reasons.items() for name in _names([n])]
        again = module.graph.nodes if kind == "backward" else ()
        self._recomputed = Counter(
            _names([node for node in again if must_recompute(node) or is_drawn_again(node)])
        )
        self.runs = 0
        reporters[self] = None

    def __call__(self, inputs: list[Any]) -> Any:
        if self._preparations:
            self._prepare()
        self.runs += 1
        if self._is_timed and self.runs >= self._timing.next_run:
            return self._timing.time_run(self.runs, inputs)
        return self._forward(inputs)

    def _prepare(self) -> None:
        """Each segment waits for CUDA's compiler, so they do that side by side."""
        preparations, self._preparations = self._preparations, []
        with ThreadPoolExecutor(thread_name_prefix="plait-compile") as threads:
            for future in [threads.submit(prepare) for prepare in preparations]:
                future.result()

    def report(self) -> GraphReport:
        in_plait: Counter[str] = Counter()
        left = list(self._left)
        for segment, names in self._segments:
            if segment.refusal is None:
                in_plait.update(names)
            else:
                left += [(name, segment.refusal) for name in names]
        distinct = {segment for segment, _ in self._segments}
        return GraphReport(
            self._kind,
            self.runs,
            segments=len(self._segments),
            compilations=sum(segment.compilations for segment in distinct),
            in_plait=in_plait,
            in_pytorch=Counter(name for name, _ in left),
            reasons=dict(left),
            recomputed=self._recomputed.copy(),
            seconds=self._timing.seconds_of(self.runs),
        )

    def reset_counts(self) -> None:
        self.runs = 0
        self._timing.restart()
        for segment, _ in self._segments:
            segment.reset_counts()


def _names(nodes: Sequence[fx.Node]) -> list[str]:
    return [name for node in nodes if (name := name_of(node))]
