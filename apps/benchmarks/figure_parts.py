"""The parts of docs/performance.md, and the commands that measure them."""

import re
import shlex
from dataclasses import dataclass

PYTHON = "{python} {benchmarks}/"
BUILT = "{build}/apps/benchmarks/"
PLAIT = "{build}/apps/cli/plait"
RACE = (
    PYTHON + "race.py --build {build} --mpi {mpi}/openmpi --mpi {mpi}/mpich --mpi {mpi}/impi_rt "
    "--rounds {rounds}"
)
RACE_PROGRAMS = ("apps/cli/plait", "apps/benchmarks/plait_contestant", "apps/benchmarks/save_plot")

TORCH = ("torch",)
MODELS = ("torch", "transformers")


def torchrun(ranks: int = 2) -> str:
    return f"{{python}} -m torch.distributed.run --nproc-per-node {ranks} {{benchmarks}}/"


@dataclass(frozen=True)
class Part:
    name: str
    #: About so long on two idle cores, with all caches filled.
    seconds: int
    #: A word in braces is the Python, the rounds, the picture or a folder; see figures.py.
    commands: tuple[str, ...]
    rounds: int = 1
    #: What a trial adds to each command, besides taking one round.
    smallest: str = ""
    #: Of the build, besides those that the commands name.
    programs: tuple[str, ...] = ()
    #: From PyPI. The page gives their versions.
    packages: tuple[str, ...] = ()
    #: From PyPI too, for preparing a peer.
    tools: tuple[str, ...] = ()
    #: A file in docs/, and the words that stand for it.
    picture: tuple[str, str] | None = None

    def targets(self) -> list[str]:
        named = re.findall(r"\{build\}/(\S+)", " ".join(self.commands))
        return list(dict.fromkeys([*self.programs, *named]))

    def uses(self, folder: str) -> bool:
        return any(f"{{{folder}}}" in command for command in self.commands)

    def command_lines(self, values: dict[str, object], is_trial: bool) -> list[list[str]]:
        values = values | {"rounds": 1 if is_trial else self.rounds}
        ending = self.smallest if is_trial else ""
        return [
            [word.format_map(values) for word in shlex.split(f"{command} {ending}")]
            for command in self.commands
        ]


PARTS = (
    Part(
        "collectives",
        720,
        (RACE + " --patience 300 --collective all --plot {picture}",),
        rounds=15,
        smallest="--sizes 16 1K",
        programs=RACE_PROGRAMS,
        picture=("all-reduce-times.svg", "The time of an all-reduce against its size"),
    ),
    Part(
        "other-paths",
        80,
        (RACE + " --patience 15 --buffers shared", RACE + " --patience 15 --transport tcp"),
        rounds=3,
        smallest="--sizes 16",
        programs=RACE_PROGRAMS,
    ),
    Part(
        "encryption",
        30,
        (PYTHON + "beside_clear.py --plait " + PLAIT + " --rounds {rounds}",),
        rounds=5,
        smallest="--sizes 16",
    ),
    Part(
        "pytorch", 25, (torchrun() + "beside_gloo.py --rounds {rounds}",), rounds=9, packages=TORCH
    ),
    Part(
        "training",
        130,
        (torchrun() + "training_steps.py --rounds {rounds}",),
        rounds=15,
        packages=TORCH,
    ),
    Part(
        "parallel-fine-tuning",
        80,
        (torchrun() + "parallel_fine_tuning.py --cache {inductor_training} --rounds {rounds}",),
        rounds=3,
        packages=MODELS,
    ),
    Part(
        "experts",
        45,
        tuple(torchrun(ranks) + "dispatch_and_combine.py --rounds {rounds}" for ranks in (2, 4)),
        rounds=45,
        packages=TORCH,
    ),
    Part(
        "fusion-and-overlap",
        25,
        tuple(
            PYTHON + "fusion_and_overlap.py --rounds {rounds}" + link
            for link in ("", " --rate 2gbit")
        ),
        rounds=11,
        packages=("numpy",),
    ),
    Part(
        "generation",
        110,
        (PYTHON + "beside_llama_cpp.py --llama-cpp {llama_cpp} --cache {gguf} --rounds {rounds}",),
        rounds=5,
        packages=MODELS,
        tools=("gguf", "sentencepiece"),
    ),
    Part(
        "engines",
        170,
        (
            PYTHON + "beside_engines.py --models resnet-50 minilm bert-base --cache {engines} "
            "--rounds {rounds}",
        ),
        rounds=5,
        packages=(*MODELS, "openvino", "onnxruntime"),
        tools=("onnx", "onnxscript"),
    ),
    Part(
        "compiled-generation",
        90,
        (
            PYTHON
            + "compiled_generation.py --inductor-folder {inductor_generation} --rounds {rounds}",
        ),
        rounds=3,
        packages=MODELS,
    ),
    Part(
        "fine-tuning",
        55,
        (PYTHON + "fine_tuning.py --cache {inductor_training} --rounds {rounds}",),
        rounds=7,
        packages=MODELS,
    ),
    Part("matmuls", 30, (BUILT + "beside_onednn",), smallest="2 64x64x64"),
    Part("compiling", 2, (BUILT + "compile_times",)),
    Part("kernels", 60, (PYTHON + "kernels.py --rounds {rounds}",), rounds=7, packages=TORCH),
    Part(
        "tuning",
        60,
        (
            PYTHON + "tuned_splits.py --rounds {rounds}",
            PYTHON + "tuned_splits.py --rounds {rounds} --rate 1gbit --only 'many small'",
        ),
        rounds=7,
        packages=TORCH,
    ),
    Part(
        "scaling",
        5,
        tuple(
            f"{PLAIT} launch --ranks {ranks} -- {BUILT}scaling" for ranks in (2, 4, 8, 16, 32, 64)
        ),
    ),
    Part(
        "outstanding-calls",
        15,
        (torchrun() + "outstanding_calls.py --calls 4000",),
        smallest="--calls 20",
        packages=TORCH,
    ),
    Part("faults", 20, (BUILT + "fault_times",)),
)
