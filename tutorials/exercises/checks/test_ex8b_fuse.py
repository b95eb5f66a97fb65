from hints import expect, expect_budget

import minnn


def test_any_length(answer):
    hint = "sigmoid(x) is 1 / (1 + exp(-x)). Round the number of blocks up."
    for length in (1, 256, 3001):
        gate, value = minnn.normal(length, std=50), minnn.normal(length)
        result = answer.gated(gate.to_device("sim"), value.to_device("sim"))
        expect(result, gate * minnn.sigmoid(gate) * value, hint)


def test_the_budget(answer):
    tensors = minnn.normal(500, device="sim"), minnn.normal(500, device="sim")
    hint = "The formula uses the gate twice, but one read is enough."
    expect_budget(answer.gated, *tensors, kernel="gated_kernel", reads=1000, writes=500, hint=hint)
