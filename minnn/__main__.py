"""``python -m minnn`` is the command ``minnn``."""

from minnn.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
