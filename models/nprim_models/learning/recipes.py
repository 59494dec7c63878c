"""How a policy is trained."""

from pydantic import Field

from nprim_models.settings import Settings


class Recipe(Settings):
    """The defaults are the paper's (its setting B2), and its authors' share for validation."""

    points: int = Field(666, ge=1, le=8192)
    thinning_probability: float = Field(0.6, ge=0, le=1)
    thinning_min_share: float = Field(0.5, ge=0, le=1)
    state_noise: float = Field(0.03, ge=0)  # a proportion of each value
    point_noise: float = Field(0.04, ge=0)
    learning_rate: float = Field(1e-3, gt=0)
    weight_decay: float = Field(1e-4, ge=0)
    epochs: int = Field(600, ge=1)
    anneal_share: float = Field(0.3, gt=0)  # of the epochs: half a period of the cosine
    final_rate_share: float = Field(0.1, ge=0, le=1)
    patience: int = Field(20, ge=1)  # epochs without a better validation loss
    batch: int = Field(128, ge=1, le=8192)
    validation_batch: int = Field(64, ge=1, le=8192)
    validation_share: float = Field(0.3, gt=0, lt=1)  # of the episodes
    seed: int = Field(0, ge=0, lt=2**32)


RECIPES = {"npe2enet": Recipe()}
