"""Fashion-MNIST, by Xiao, Rasul and Vollgraf (Zalando SE, MIT licence), downloaded on request."""

from pathlib import Path
from typing import Any

from minnn.data.extras import require
from minnn.data.idx import FILES, Examples, read_set
from minnn.paths import FileName, as_path

MIRRORS = (
    "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
    "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
)
SHA256 = (  # in the order of FILES
    "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
    "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
    "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
    "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
)
TIMEOUT_SECONDS = 20


def fashion_mnist(folder: FileName | None = None) -> tuple[Examples, Examples]:
    """Ten kinds of clothing, in the same form as ``mnist()``.

    The first call downloads 30 MB into ``folder``, by default the user's cache.
    """
    pooch = require("pooch", "fashion_mnist")
    home = as_path(pooch.os_cache("minnn") / "fashion-mnist" if folder is None else folder)
    wanted = {home / name: sha for name, sha in zip(FILES, SHA256, strict=True)}
    lacking = [
        path for path, sha in wanted.items() if not path.exists() or pooch.file_hash(path) != sha
    ]
    for path in lacking:
        # MNIST's files have the same names, and a download would replace the user's copy.
        if folder is not None and path.exists():
            raise FileExistsError(
                f"fashion_mnist: {path} does not have Fashion-MNIST's checksum. Read the folder "
                "as it is with load_idx, or move the file away, or pass another folder"
            )
    for path in lacking:
        _download(pooch, path, wanted[path])
    return read_set(list(wanted))


def _download(pooch: Any, path: Path, sha: str) -> None:
    """Try each mirror in turn. Pooch gives a file its name only once the checksum is right."""
    path.parent.mkdir(parents=True, exist_ok=True)
    downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT_SECONDS)
    failures = ""
    for mirror in MIRRORS:
        try:
            pooch.retrieve(mirror + path.name, sha, path.name, path.parent, downloader=downloader)
        except OSError as error:
            failures += f"  {mirror}: {error}\n"
        except ValueError:
            failures += f"  {mirror}: wrong checksum; the answer was cut short, or is a web page\n"
        else:
            return
    raise ConnectionError(
        f"fashion_mnist: could not download {path.name}.\n{failures}"
        f"To work offline, fetch {', '.join(FILES)} from one of these addresses on another "
        f"machine, and put them in {path.parent}. load_idx(folder) reads a copy from any source"
    )
