import pytest
from plant import Simulated, TennesseeEastman


@pytest.fixture(params=["simulated", "tennessee-eastman"])
def plant(request):
    if request.param == "simulated":
        return Simulated()
    return TennesseeEastman(request.getfixturevalue("shared"))
