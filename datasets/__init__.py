"""The four MNIST files. README.md beside them gives their credit and licence."""
