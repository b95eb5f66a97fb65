from hints import expect, expect_budget, require

import minnn


def test_any_shape_within_budget(answer):
    hint = "A tile moves to the mirrored place, and is turned over as well."
    for shape in [(16, 16), (3, 5), (37, 21)]:
        x = minnn.uniform(shape, device="sim")
        expect(answer.transpose(x), x.to_host().T, hint)
    hint = "Each element goes into the tile once and out of it once."
    budget = {"reads": x.size, "writes": x.size}
    expect_budget(answer.transpose, x, kernel="transpose_kernel", **budget, hint=hint)


def test_neighbouring_threads_touch_neighbouring_elements(answer):
    x = minnn.uniform((32, 32))
    with minnn.profile() as p:
        expect(answer.transpose(x.to_device("sim")), x.T, "Get the values right first.")
    sectors, least = p.kernels["transpose_kernel"].sectors, 2 * x.size // 8
    require(
        sectors == least,
        f"{sectors} sectors of global memory, where {least} would do. minnn.plot.warp shows why.\n"
        "Hint: A thread should write another element than the one it read. Only in shared "
        "memory may threadIdx.x choose the row.",
    )
