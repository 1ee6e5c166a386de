"""Pictures of models, with their probabilities."""

from ....models.stochastic.net import StochasticNet
from ....models.stochastic.tree import StochasticTree
from .nets import draw_net
from .trees import draw_tree

__all__ = ["draw"]


def draw(model: StochasticNet | StochasticTree) -> str:
    """An SVG document. It has no ids, scripts or style sheet, so a page can inline any number of them."""
    return draw_net(model) if isinstance(model, StochasticNet) else draw_tree(model)
