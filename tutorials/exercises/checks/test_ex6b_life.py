from hints import expect, require

import minnn
from minnn import Tensor


def boards(*pictures, device="cpu"):
    cells = [[[[cell == "#" for cell in row] for row in each.split()]] for each in pictures]
    return Tensor(cells, "float32", device)


def test_a_glider_moves(answer):
    state = boards(".#... ..#.. ###.. ..... .....")
    for _ in range(4):
        state = answer.life(state)
    expect(state, boards("..... ..#.. ...#. .###. ....."), "A cell is not its own neighbour.")


def test_edges_and_crowds_in_a_batch(answer):
    result = answer.life(boards("#... #... #...", "#### #### ####"))
    hint = "Padding keeps the board's size, and supplies the dead cells beyond the edge."
    expect(result, boards(".... ##.. ....", "#..# .... #..#"), hint)


def test_on_a_device(answer):
    with minnn.profile() as profile:
        result = answer.life(boards("... ### ...", device="sim"))
    expect(result, boards(".#. .#. .#."), "Make the filter on boards.device.")
    require(result.dtype == "float32", "The result should be float32.\nHint: Use astype.")
    require(profile.kernels and result.device == "sim", "The work should stay on the device.")
