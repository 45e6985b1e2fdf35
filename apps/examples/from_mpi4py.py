"""Four programs that every MPI course has, with mpi4py's call beside each of Plait's.

plait launch --ranks 3 -- python from_mpi4py.py
"""

import math

import numpy as np
import plait

TASK, STOP, ANSWER = range(3)


def integrate_pi(world: plait.Communicator) -> float:
    steps = world.broadcast(100_000 if world.rank == 0 else None)  # bcast
    x = (np.arange(world.rank, steps, world.size) + 0.5) / steps
    return float(world.all_reduce(np.sum(4 / (1 + x * x)) / steps))  # allreduce


def multiply_by_rows(world: plait.Communicator, rows: int = 10) -> float:
    """Rank 0 has a matrix, whose rows do not divide evenly among the ranks."""
    shares = np.diff(np.linspace(0, rows, world.size + 1, dtype=int))
    matrix = np.arange(rows * 4.0).reshape(4, rows).T if world.rank == 0 else None
    mine = np.empty((shares[world.rank], 4))
    world.scatter(matrix, mine, counts=4 * shares)  # Scatterv
    product = np.zeros(rows)
    world.gather(mine @ np.ones(4), product, counts=shares)  # Gatherv
    return float(product.sum())


def spread_heat(world: plait.Communicator, steps: int = 20) -> float:
    """Each rank has four columns of a ring, and a copy of its neighbours' nearest ones."""
    left, right = (world.rank - 1) % world.size, (world.rank + 1) % world.size
    first_column = world.exclusive_scan(4)  # exscan
    grid = np.zeros((8, 6))
    grid[:, 1] = first_column == 0
    for _ in range(steps):
        events = [
            world.receive(grid[:, 0], left, tag=0, blocking=False),  # Irecv, with a vector type
            world.receive(grid[:, -1], right, tag=1, blocking=False),
        ]
        world.send(grid[:, -2], right, tag=0)  # Send
        world.send(grid[:, 1], left, tag=1)
        for event in events:
            event.wait()
        grid[:, 1:-1] = (grid[:, :-2] + grid[:, 1:-1] + grid[:, 2:]) / 3
    return float(world.all_reduce(grid[:, 1:-1].sum()))


def hand_out_tasks(world: plait.Communicator, tasks: int = 10) -> int:
    """Rank 0 gives the next task to whichever other rank answers."""
    if world.rank > 0:
        world.send_object(0, 0, tag=ANSWER)  # send
        while world.probe(0, tag=None).tag == TASK:  # Probe, with ANY_TAG
            task = world.receive_object(0, tag=TASK)  # recv
            world.send_object(math.factorial(task["n"]), 0, tag=ANSWER)
        return int(world.receive_object(0, tag=STOP))
    total = 0
    for n in range(tasks + world.size - 1):
        answer, status = world.receive_object(tag=ANSWER, status=True)  # recv, with ANY_SOURCE
        total += answer
        if n < tasks:
            world.send_object({"n": n}, status.source, tag=TASK)
    for rank in range(1, world.size):
        world.send_object(total, rank, tag=STOP)
    return total


with plait.Communicator.from_environment() as world:  # MPI.COMM_WORLD
    if world.size < 2:
        raise SystemExit("this needs at least two ranks")
    programs = [integrate_pi, multiply_by_rows, spread_heat, hand_out_tasks]
    results = {program.__name__: round(program(world), 6) for program in programs}
    if world.rank == 0:
        print(results)
