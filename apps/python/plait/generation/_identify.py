"""Says which model a name or folder stands for now, and which code would export it.

It is a process of its own, since what it imports would take 20 MB for as long as text is generated.
"""

import hashlib
import importlib.metadata
import json
import sys
from pathlib import Path

_EXPORTING = ("torch/_compile", "torch/_export")


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _exporter() -> str:
    versions = []
    for name in ("plait", "torch", "transformers"):
        try:
            versions.append(importlib.metadata.version(name))
        except importlib.metadata.PackageNotFoundError:
            sys.exit(f"generation needs the package {name}; install it with pip")
    package = Path(__file__).parent.parent
    sources = sorted(path for name in _EXPORTING for path in (package / name).rglob("*.py"))
    return _digest(versions, [path.read_bytes() for path in sources])


def _stamps(folder: Path) -> object:
    """No write to a file can keep its time of change."""
    if not (folder / "config.json").is_file():
        sys.exit(f'"{folder}" has no config.json; give a folder that save_pretrained has written')
    files = sorted(path for path in folder.iterdir() if path.is_file())
    return [(path.name, path.stat().st_size, path.stat().st_ctime_ns) for path in files]


def _revision_of(name: str) -> str:
    """The hub's latest; or without a network, the latest that was downloaded."""
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(name, "config.json")).parent.name
    except (OSError, ValueError, huggingface_hub.errors.EntryNotFoundError) as error:
        reason = str(error).strip().partition("\n")[0]
        sys.exit(f'"{name}" is no folder, and the hub gives no such model: {reason}')


def _identify(model: str) -> dict[str, str]:
    exporter = _exporter()
    if Path(model).is_dir():
        model, revision = str(Path(model).resolve()), "main"
        contents = _stamps(Path(model))
    else:
        contents = revision = _revision_of(model)
    name = f"{Path(model).name}-{_digest(model)}"
    return {"name": name, "revision": revision, "version": _digest(contents, exporter)}


if __name__ == "__main__":
    print(json.dumps(_identify(sys.argv[1])))
