from hints import require

import minnn


def test_small_and_accurate(answer, digits):
    training, unseen = digits
    model = answer.train(*training)
    size = sum(parameter.size for parameter in model.parameters())
    require(
        size <= 7000,
        f"{size:,} parameters are over 7,000.\n"
        "Hint: The first Linear has a weight for every pixel and unit. Shrink the picture first.",
    )
    accuracy = minnn.evaluate(model, *unseen).accuracy
    require(
        accuracy >= 0.92,
        f"{accuracy:.1%} is under 92%.\n"
        "Hint: Fewer pixels pay for more hidden units. Is the loss still falling at the end?",
    )
