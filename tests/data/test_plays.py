import hashlib

import minnn


def test_the_plays_are_whole_and_unchanged():
    text = minnn.data.shakespeare()
    assert (len(text), len(set(text))) == (1_010_718, 75)
    assert hashlib.sha256(text.encode()).hexdigest() == (
        "1f64e967762e5fcaee9ffced714f8ed63a9b101fc1539ada48a6a693a98e3df6"
    )
