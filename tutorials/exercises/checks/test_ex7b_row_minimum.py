from hints import expect, expect_budget

import minnn


def test_short_rows(answer):
    x = minnn.uniform((4, 5), 1e6, 1e12)
    hint = "A thread with no element must offer a value that can never win. 0 can."
    expect(answer.row_minimum(x.to_device("sim")), x.min(axis=1), hint)


def test_long_rows(answer):
    x = minnn.normal((200, 75))
    hint = "Every element needs a thread that looks at it, and every thread's finding must count."
    expect(answer.row_minimum(x.to_device("sim")), x.min(axis=1), hint)


def test_the_budget(answer):
    x = minnn.normal((6, 100), device="sim")
    hint = "Every x[...] is a read, so keep the value in a variable. Let one thread write."
    expect_budget(
        answer.row_minimum, x, kernel="row_minimum_kernel", reads=600, writes=6, hint=hint
    )
