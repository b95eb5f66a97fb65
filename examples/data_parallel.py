"""Data-parallel SGD: each process takes a share of every batch, and they average their gradients.

Needs mpi4py and an MPI. Run: mpiexec -n 2 python -m mpi4py examples/data_parallel.py
(`-m mpi4py` stops all the ranks if one fails, where they would otherwise wait for it for ever.)
"""

import argparse

from mpi4py import MPI

import minnn
from minnn import Tensor, nn, optim


def train(x: Tensor, y: Tensor, batch_size: int, group: MPI.Comm) -> nn.Layer:
    """One epoch. ``batch_size`` counts the rows of all the ranks of ``group`` together."""
    minnn.manual_seed(0)  # on every rank: the same first weights, and the same shuffle
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 64), nn.Tanh(), nn.Linear(64, 10))
    model.to_device(x.device)
    optimizer = optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    mine = slice(group.rank, None, group.size)
    for images, labels in minnn.data.batches(x, y, batch_size=batch_size, shuffle=True):
        optimizer.zero_grad()
        minnn.cross_entropy(model(images[mine]), labels[mine]).backward()
        for parameter in model.parameters():
            assert parameter.grad is not None
            total = parameter.grad.to_host().numpy()
            group.Allreduce(MPI.IN_PLACE, total, op=MPI.SUM)
            parameter.grad = Tensor(total / group.size, device=x.device)
        optimizer.step()  # the same step everywhere, so the copies never drift apart
    return model


parser = argparse.ArgumentParser(description="Data-parallel SGD over MPI.")
parser.add_argument("--device", default="cpu", choices=["cpu", "jit", "sim", "cuda"])
parser.add_argument("--small", action="store_true", help="2,000 images")
parser.add_argument("--batch-size", type=int, default=32, help="rows for each rank")
parser.add_argument("--save", help="a file for the trained model")
options = parser.parse_args()
rows, goal = (2000, 0.6) if options.small else (60_000, 0.9)

world = MPI.COMM_WORLD
batch_size = options.batch_size * world.size
if not 0 < batch_size <= rows:
    parser.error(f"--batch-size times the number of ranks must be from 1 to {rows}")
rows -= rows % batch_size  # a mean of means is the mean only if the shares are equal
training, test = minnn.data.mnist()
x, y = (tensor[:rows].to_device(options.device) for tensor in training)
together = train(x, y, batch_size, world)

if world.rank == 0:
    alone = train(x, y, batch_size, MPI.COMM_SELF)
    pairs = zip(together.parameters(), alone.parameters(), strict=True)
    gap = max(abs(ours - theirs).max().item() for ours, theirs in pairs)
    accuracy = minnn.evaluate(together.to_host(), *test).accuracy
    print(f"{world.size} rank(s) of {options.batch_size} rows: test accuracy {accuracy:.2%}")
    print(f"1 rank of {batch_size} rows: the same weights, to within {gap:.1e}")
    if options.save:
        minnn.save(options.save, together)
    assert accuracy is not None
    assert accuracy > goal
    assert gap < 1e-4
