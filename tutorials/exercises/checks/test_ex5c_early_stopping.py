from hints import expect, require

from minnn import nn


def train(answer, losses, patience):
    """Return the result, how many epochs ran, and the epoch whose weights remain."""
    model, done = nn.Linear(1, 1, bias=False), []

    def epoch():
        require(len(done) < len(losses), "It does not stop.\nHint: A tie is no improvement.")
        done.append(losses[len(done)])
        model.load_state_dict({"weight": [[len(done)]]})
        return done[-1]

    return answer.train_until_stale(model, epoch, patience), len(done), model.weight.item()


def test_it_stops_when_patience_runs_out(answer):
    _, epochs, _ = train(answer, [5, 6, 4, 7, 6, 3, 9, 8, 7, 3, 3, 3], patience=3)
    expect(epochs, 9, "Compare with the best loss, not the last. A new best restarts the count.")


def test_it_goes_back_to_the_best_epoch(answer):
    loss, _, weights_of = train(answer, [5, 2, 2, 4, 4, 4], patience=2)
    expect(loss, 2, "Return the best loss, not the last.")
    expect(weights_of, 2, "Keep the weights at each new best, and put them back at the end.")
