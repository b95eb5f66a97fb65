from hints import expect


def test_plain_convolutions(answer):
    hint = "Neighbouring windows overlap, so the widths neither add nor multiply."
    expect(answer.receptive_field([(3, 1, 1)] * 3), 7, hint)
    expect(answer.receptive_field([(5, 1, 1), (1, 1, 1)]), 5, hint)


def test_strides(answer):
    hint = "A stride does not widen its own layer's window. It spreads out those of all later ones."
    expect(answer.receptive_field([(3, 2, 1)]), 3, hint)
    expect(answer.receptive_field([(5, 1, 1), (2, 2, 1), (5, 1, 1), (2, 2, 1)]), 16, hint)


def test_dilations(answer):
    hint = "With a dilation of 2, three taps span five pixels."
    expect(answer.receptive_field([(3, 1, 1), (3, 1, 2), (3, 1, 4)]), 15, hint)
    expect(answer.receptive_field([(4, 3, 2), (3, 2, 2)]), 19, hint)
