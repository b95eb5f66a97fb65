"""Train a network with one hidden layer on MNIST, with the training loop written out."""

import argparse

import minnn
from minnn import nn, optim

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu", choices=["cpu", "jit", "sim", "cuda"])
parser.add_argument("--small", action="store_true", help="one epoch of 2,000 images")
options = parser.parse_args()
rows, epochs, goal = (2000, 1, 0.70) if options.small else (60_000, 3, 0.96)

minnn.manual_seed(0)
training, test = minnn.data.mnist()
x, y = (tensor[:rows].to_device(options.device) for tensor in training)
x_test, y_test = (tensor[:rows].to_device(options.device) for tensor in test)

model = nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))
model.to_device(options.device)
optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

for epoch in range(1, epochs + 1):
    for images, labels in minnn.data.batches(x, y, batch_size=64, shuffle=True):
        optimizer.zero_grad()
        loss = minnn.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
    print(f"epoch {epoch}: the last batch's loss is {loss.item():.3f}")

accuracy = minnn.evaluate(model, x_test, y_test).accuracy
print(f"test accuracy {accuracy:.2%}")
assert accuracy is not None
assert accuracy > goal
