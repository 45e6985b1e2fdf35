"""Generates text with a causal model of Hugging Face, in a process that imports no PyTorch."""

import ctypes
import json
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tokenizers
from numpy.typing import NDArray

import plait
from plait._errors import ArgumentValueError
from plait.generation._preparing import FACTS, GRAPH, TOKENIZER, Progress, prepared

__all__ = ["CausalModel"]

#: A longer prompt goes in parts, which bounds the workspace.
_TOKENS_AT_ONCE = 512


class CausalModel:
    """The first use of a model exports it into the user's cache folder, and later ones map that.

    With a `world`, each rank holds a share of the model, and all must make the same calls.
    `progress` is told about once a second what the export is doing.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        weights: str = "fp32",
        *,
        world: plait.Communicator | None = None,
        threads: int = 0,
        progress: Progress | None = None,
    ) -> None:
        rank, ranks = (world.rank, world.size) if world else (0, 1)
        with prepared(os.fspath(model), weights, rank, ranks, progress) as (folder, graph):
            #: Of the graph file, which C++ can run too.
            self.path = folder / GRAPH
            self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
            #: The most tokens, those of the prompt included.
            self.context: int = json.loads((folder / FACTS).read_text())["context"]
        if world:
            world.barrier(timeout=math.inf)  # Another rank may still be exporting.
        self._step = graph.compile(threads=threads, groups=world if ranks > 1 else None)
        self._states = [port for port in graph.outputs if port.is_state]
        self._vocabulary = next(port for port in graph.outputs if port.name == "logits").shape[1]
        _give_back_free_memory()

    def generate(self, prompt: Sequence[int], count: int) -> Iterator[int]:
        """The likeliest token, so many times. It does not stop at an end token."""
        if count < 0:
            raise ArgumentValueError("invalid_argument", f"the count is {count}; give 0 or more")
        self._check_length(len(prompt), count)
        return self._generate(np.array(prompt, np.int64), count)

    def logits(self, tokens: Sequence[int], last: int = 1) -> NDArray[np.float32]:
        """The scores of what follows each of the last tokens. A rank gets those of its share of the
        vocabulary."""
        self._check_length(len(tokens), 0)
        cache = self._new_cache(len(tokens))
        _, logits = self._step(np.array(tokens, np.int64), past=0, scored=last, **cache)
        return np.asarray(logits, np.float32)

    def _generate(self, new: NDArray[np.int64], count: int) -> Iterator[int]:
        cache = self._new_cache(len(new) + count)
        token = np.empty(1, np.int64)
        out = (token, np.empty((1, self._vocabulary), np.float32))
        past = 0
        for _ in range(count):
            for start in range(0, len(new), _TOKENS_AT_ONCE):
                part = new[start : start + _TOKENS_AT_ONCE]
                self._step(part, past=past, scored=1, out=out, **cache)
                past += len(part)
            new = token.copy()
            yield int(token[0])

    def _new_cache(self, room: int) -> dict[str, Any]:
        return {
            port.name: np.zeros([n if isinstance(n, int) else room for n in port.shape], port.dtype)
            for port in self._states
        }

    def _check_length(self, given: int, more: int) -> None:
        if given == 0:
            raise ArgumentValueError("invalid_argument", "the prompt has no token; give some text")
        if given + more > self.context:
            raise ArgumentValueError(
                "invalid_argument",
                f"the prompt's {given} tokens and {more} new ones exceed the model's context of "
                f"{self.context}; give a shorter prompt, or ask for fewer",
            )


def _give_back_free_memory() -> None:
    """Reading the tokenizer and compiling leave 30 MB, which glibc would keep."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
