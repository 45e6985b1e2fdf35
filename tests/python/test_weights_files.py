"""Graphs whose large constants lie beside them, in a safetensors file that is mapped."""

import json
import os
import shutil
import signal
import subprocess
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import plait
import pytest
from graph_reference import sample
from numpy.testing import assert_allclose, assert_array_equal

X = sample(np.float32, (3, 33), 1)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PLAIT_CACHE", str(tmp_path / "cache"))


def weight(seed):
    return sample(np.float32, (33, 17), seed)


def save_layer(path, seed=2):
    graph = plait.Graph()
    y = graph.input("x", np.float32, ("rows", 33)) @ graph.constant(weight(seed)) + 1
    graph.output("y", y)
    total = graph.state("total", np.float32, ("rows", 17))
    total.write(total + y, (0, 0))
    graph.save(path, weights_file=True)


def check_layer(run, seed=2):
    total = np.ones((3, 17), np.float32)
    assert_allclose(run(X, total=total), X @ weight(seed) + 1, rtol=1e-4, atol=1e-4)
    assert_allclose(total, X @ weight(seed) + 2, rtol=1e-4, atol=1e-4)


def save_table(path, rows):
    """A graph that looks up rows of 1 KiB, each filled with its own number."""
    graph = plait.Graph()
    table = graph.constant(np.arange(rows, dtype=np.int32).repeat(256).reshape(rows, 256))
    graph.output("rows", table.gather(graph.input("at", np.int64, 1)))
    graph.save(path, weights_file=True)


def flip_a_byte(path, at):
    before = os.stat(path)
    with open(path, "r+b") as file:
        file.seek(at, os.SEEK_END if at < 0 else os.SEEK_SET)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def command(*arguments):
    return subprocess.run(["plait", *arguments], capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", ["model.plait", "model.json"])
def test_the_pair_runs_wherever_it_is_copied_or_linked(name):
    os.mkdir("first")
    save_layer(f"first/{name}")
    assert sorted(os.listdir("first")) == [name, f"{name}.safetensors"]
    shutil.copytree("first", "second")
    shutil.rmtree("first")
    os.symlink(f"second/{name}", "latest")
    for path in (f"second/{name}", "latest"):
        graph = plait.Graph.load(path)
        check_layer(graph.compile())
        check_layer(graph.compile(device="reference"))
        check_layer(graph.interpret)


def test_saving_over_a_pair_leaves_the_signals_as_they_were():
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    save_layer("g")
    save_layer("g")
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == before


def test_the_safetensors_library_reads_each_large_constant_once():
    safetensors = pytest.importorskip("safetensors")
    types = {"U8": np.uint8, "BF16": ml_dtypes.bfloat16, "F16": np.float16, "I64": np.int64}
    arrays = {code: sample(dtype, (7, 149), 3) for code, dtype in types.items()}
    graph = plait.Graph()
    for index, array in enumerate([*arrays.values(), arrays["U8"], X[0]]):
        graph.output(f"y{index}", graph.constant(array))
    graph.save("g.json", weights_file=True)

    content = Path("g.json.safetensors").read_bytes()
    found = [one for name, one in safetensors.deserialize(content) if name.startswith("constant")]
    assert sorted((one["dtype"], one["shape"], bytes(one["data"])) for one in found) == sorted(
        (code, [7, 149], array.tobytes()) for code, array in arrays.items()
    )
    saved = json.loads(Path("g.json").read_text())
    assert saved["weights"] == {"bytes": len(content), "crc32": zlib.crc32(content)}
    offsets = [one["weights_offset"] for one in saved["storages"] if "weights_offset" in one]
    assert [offset % 64 for offset in offsets] == [0] * 5
    for got, array in zip(plait.Graph.load("g.json").compile()(), arrays.values(), strict=False):
        assert got.tobytes() == array.tobytes()


def cut_short(path):
    os.truncate(path, os.path.getsize(path) - 1)


def replace_by_another_models(path):
    save_layer("other", seed=5)
    os.replace("other.safetensors", path)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (os.remove, "is missing"),
        (cut_short, "is truncated"),
        (lambda path: os.truncate(path, 1 << 20), "is not the one that was saved"),
        (lambda path: flip_a_byte(path, -1), "has changed"),
        (lambda path: flip_a_byte(path, 20), "has changed"),
        (replace_by_another_models, "another graph's"),
        (lambda path: (os.remove(path), os.mkfifo(path)), "is no regular file"),
    ],
)
def test_other_weights_than_those_saved_are_refused(damage, cause):
    save_layer("g")
    damage("g.safetensors")
    with pytest.raises(plait.Error, match=f'cannot load "g": .* "g.safetensors" .*{cause}'):
        plait.Graph.load("g")


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("weights_offset", -64, "no positive multiple of 64"),
        ("weights_offset", 65, "no positive multiple of 64"),
        ("weights_offset", 2**62, "do not lie in the weights file"),
        ("shape", [34, 17], "do not lie in the weights file"),
        ("shape", ["n", 17], "cannot have the shape"),
        ("role", "internal", "must be a constant"),
    ],
)
def test_a_constant_must_lie_in_the_weights_file(key, value, cause):
    save_layer("g.json")
    saved = json.loads(Path("g.json").read_text())
    next(one for one in saved["storages"] if "weights_offset" in one)[key] = value
    Path("g.json").write_text(json.dumps(saved))
    with pytest.raises(plait.Error, match=cause):
        plait.Graph.load("g.json")


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def mapping_of(name):
    """Its permissions, and how many of its bytes this process has touched."""
    lines = Path("/proc/self/smaps").read_text().splitlines()
    (at,) = (index for index, line in enumerate(lines) if line.endswith(os.path.abspath(name)))
    resident = next(line for line in lines[at:] if line.startswith("Rss:"))
    return lines[at].split()[1], int(resident.split()[1]) << 10


def test_large_weights_are_not_read_until_they_are_used_or_have_changed():
    kind = subprocess.check_output(["stat", "-f", "-c", "%T", "."], text=True).strip()
    if kind == "tmpfs" or not os.path.exists("/proc/self/io"):
        pytest.skip("needs a file system on a disk, and a kernel that counts reads")
    save_table("g", 20 << 10)
    before = bytes_read()
    run = plait.Graph.load("g").compile()
    assert bytes_read() - before < 1 << 20
    assert mapping_of("g.safetensors") == ("r--s", 0)
    assert_array_equal(run(np.array([20_000])), [[20_000] * 256])

    flip_a_byte("g.safetensors", 10 << 20)
    for _ in range(2):
        with pytest.raises(plait.Error, match="has changed"):
            plait.Graph.load("g")


def test_saving_over_a_mapped_model_leaves_its_user_alone():
    save_layer("g")
    graph = plait.Graph.load("g")
    save_layer("g", seed=7)
    check_layer(graph.compile())
    check_layer(plait.Graph.load("g").compile(), seed=7)
    graph.save("g")
    check_layer(plait.Graph.load("g").compile())


def test_a_save_that_fails_changes_neither_file():
    save_layer("g")
    os.symlink("/dev/null", "h.safetensors")
    shutil.copy("g", "h")
    with pytest.raises(plait.Error, match="goes to regular files"):
        save_layer("h", seed=7)
    assert Path("h").read_bytes() == Path("g").read_bytes()


def test_mapped_constants_can_be_saved_in_the_graph_file_again():
    save_layer("g")
    plait.Graph.load("g").save("alone", weights_file=False)
    assert not os.path.exists("alone.safetensors")
    check_layer(plait.Graph.load("alone").compile())


def test_the_command_optimizes_and_runs_a_pair_and_spares_its_weights():
    save_layer("g")
    np.save("x.npy", X)
    np.save("total.npy", np.ones((3, 17), np.float32))
    assert command("opt", "g", "--save", "h", "--size", "rows=3").returncode == 0
    os.remove("g.safetensors")
    run = ["run", "h", "--input", "x=x.npy", "--input", "total=total.npy", "--output"]
    assert command(*run, "total=after.npy").returncode == 0
    assert_allclose(np.load("after.npy"), X @ weight(2) + 2, rtol=1e-4, atol=1e-4)
    assert "would overwrite the weights" in command(*run, "y=h.safetensors").stderr
    assert "would overwrite the weights" in command("opt", "h", "--save", "h.safetensors").stderr


@pytest.mark.slow
def test_weights_may_be_larger_than_any_graph_file():
    rows = (2 << 20) + 1024
    save_table("g", rows)
    assert_array_equal(plait.Graph.load("g").compile()(np.array([rows - 1])), [[rows - 1] * 256])
    os.remove("g.safetensors")
