"""The host's part in a level of the GPU's frontier stays small, whatever the number of nodes. `pytest -s` prints it."""

from collections import Counter

import numpy as np
import pytest

from gpuforest_kernels.cuda.growing import grower as growing
from tests.emulator.arrays import ndarray, pool
from tests.forests import make_data, make_forest
from tests.gpus import EmulatedGpu, why_no_gpu

pytestmark = pytest.mark.skipif(not why_no_gpu(), reason="counts the emulator's calls")


@pytest.fixture
def levels(cuda, monkeypatch):
    """What happens from each level's first launch to the next level's."""
    levels = [Counter()]

    def watch(owner, name, note):
        function = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given, **named: (note(*given), function(*given, **named))[1])

    watch(growing._Batch, "grow_small", lambda _, __, counts, *___: levels.append(Counter(nodes=counts.nodes)))
    watch(EmulatedGpu, "run", lambda *_: levels[-1].update(launches=1))
    watch(pool, "allocate", lambda size: levels[-1].update(bytes_allocated=size))
    for name in "get", "item", "tolist", "__bool__", "__int__", "__float__":
        watch(ndarray, name, lambda array, *_: levels[-1].update(waits=1, bytes_read=array.nbytes))
    return levels


@pytest.mark.parametrize(("parameters", "most_launches"), [({}, 15), ({"categorical_features": [3]}, 18)])
def test_a_level_takes_one_wait_and_a_few_launches(levels, parameters, most_launches):
    make_forest(2, n_estimators=4, max_depth=9, device="cuda", **parameters).fit(*make_data(2, 8000))
    print(*map(dict, levels), sep="\n")
    inner = levels[1:-1]  # the first entry holds the binning, and the last the assembly
    assert len(inner) == 9 and np.ptp([level["nodes"] for level in inner]) > 100
    for level in inner:
        assert (level["waits"], level["bytes_read"]) == (1, 24)
        assert level["launches"] <= most_launches
