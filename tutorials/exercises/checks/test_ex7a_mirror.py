from hints import expect, expect_budget

import minnn


def test_a_whole_block(answer):
    image = minnn.uniform((16, 16))
    hint = "cuda.grid(2) gives x first, which is the column. The last column is width - 1."
    expect(answer.mirror(image.to_device("sim")), image[:, ::-1], hint)


def test_ragged_edges_within_budget(answer):
    image = minnn.uniform((21, 37), device="sim")
    hint = "Each thread inside the image moves one pixel, and the others do nothing."
    expect(answer.mirror(image), image.to_host()[:, ::-1], hint)
    budget = {"reads": image.size, "writes": image.size}
    expect_budget(answer.mirror, image, kernel="mirror_kernel", **budget, hint=hint)
