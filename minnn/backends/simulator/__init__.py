"""``"sim"``: the CUDA kernels, run thread by thread on the CPU. Start with ``device.py``."""
