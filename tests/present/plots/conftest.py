import pytest


@pytest.fixture(autouse=True)
def render_and_close():
    """Every figure must also render, which is when Matplotlib parses its text."""
    plt = pytest.importorskip("matplotlib.pyplot")
    yield
    for figure in plt.get_fignums():
        plt.figure(figure).canvas.draw()
    plt.close("all")
