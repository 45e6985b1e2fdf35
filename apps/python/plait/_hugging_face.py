"""Lets Hugging Face's libraries take "plait" as a backend of `torch.compile`.

accelerate knows only a fixed list of backends, and `generate` compiles nothing on a CPU. Neither
has a way to register one. What is done here changes nothing for any other backend.
"""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any


def _add_to_backends(backends: Any) -> None:
    """Then `DynamoBackend("PLAIT")` gives a member."""
    member = str.__new__(backends, "PLAIT")
    vars(member).update(_name_="PLAIT", _value_="PLAIT")
    backends._value2member_map_.setdefault("PLAIT", member)


def _let_generate_compile(mixin: Any) -> None:
    is_compiled = mixin._valid_auto_compile_criteria

    @functools.wraps(is_compiled)
    def is_compiled_with_plait(model: Any, *arguments: Any, **keywords: Any) -> Any:
        # Plait needs neither a card nor a static cache. Offloaded or quantized weights may.
        is_plain = not getattr(model, "hf_quantizer", None) and not hasattr(model, "hf_device_map")
        for config in (*arguments, *keywords.values()):
            backend = getattr(getattr(config, "compile_config", None), "backend", None)
            if backend == "plait" and is_plain:
                return not config.disable_compile
        return is_compiled(model, *arguments, **keywords)

    mixin._valid_auto_compile_criteria = is_compiled_with_plait


class _ImportWatcher:
    """Finds no module, and imports none. At each import it looks whether a class has appeared.

    A hook on the class's own module would come too late, as that may be what imports torch."""

    def __init__(self) -> None:
        self._awaited: dict[tuple[str, str], Callable[[Any], None]] = {
            ("accelerate.utils.dataclasses", "DynamoBackend"): _add_to_backends,
            ("transformers.generation.utils", "GenerationMixin"): _let_generate_compile,
        }

    def find_spec(self, *_arguments: object, **_keywords: object) -> None:
        for module, name in list(self._awaited):
            found = getattr(sys.modules.get(module), name, None)
            if found is not None and (adapt := self._awaited.pop((module, name), None)):
                # Another version of the library must still load.
                with contextlib.suppress(AttributeError, TypeError):
                    adapt(found)


def adapt_once_imported() -> None:
    if not any(isinstance(finder, _ImportWatcher) for finder in sys.meta_path):
        watcher = _ImportWatcher()
        watcher.find_spec()
        sys.meta_path.insert(0, watcher)
