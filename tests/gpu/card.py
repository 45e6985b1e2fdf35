"""Fails, and says why, unless this machine has a GPU that Plait can use.

Usage: card.py PLAIT_COMMAND
"""

import json
import subprocess
import sys


def describe_card(plait: str) -> str:
    """Raises `LookupError` if there is none."""
    info = subprocess.run([plait, "info", "--json"], capture_output=True, text=True, check=False)
    if info.returncode != 0:
        raise LookupError(f"`plait info` fails on this machine: {info.stderr.strip()}")
    card = json.loads(info.stdout)["cuda"]
    if "unusable" in card:
        raise LookupError(f"these tests need a GPU, and there is none to use: {card['unusable']}")
    return f"{card['card']}, {card['capability']}, with a driver for CUDA {card['driver']}"


if __name__ == "__main__":
    try:
        describe_card(sys.argv[1])
    except LookupError as error:
        sys.exit(str(error))
