"""How each kind of policy is trained."""

from pydantic import Field

from nprim_models.core.settings import Settings
from nprim_models.errors import unknown_name


class Recipe(Settings):
    """What all recipes share. The defaults are the paper's, and its authors' share for validation."""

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


class Npe2eRecipe(Recipe):
    """The paper's setting B2."""

    points: int = Field(666, ge=1, le=8192)
    thinning_probability: float = Field(0.6, ge=0, le=1)
    thinning_min_share: float = Field(0.5, ge=0, le=1)
    state_noise: float = Field(0.03, ge=0)  # a proportion of each value
    point_noise: float = Field(0.04, ge=0)


class FieldRecipe(Recipe):
    # An epoch goes round a small dataset until it has had this many samples: each visit draws new points and labels.
    epoch_samples: int = Field(100_000, ge=1)
    points_per_sample: int = Field(16, ge=2, le=1024)
    ends_per_batch: int = Field(64, ge=1, le=1024)


class YopoRecipe(Recipe):
    """examples/yopo-authors.toml has its authors' network, cost and schedule."""

    width: int = Field(16, ge=16, le=64)  # of the first stage; with fewer channels, torch's CPU backward pass crashes
    blocks: int = Field(1, ge=1, le=2)  # in each stage
    epoch_samples: int = Field(40_000, ge=1)  # images
    states_per_image: int = Field(4, ge=1, le=64)
    bfloat16: bool = False  # quicker where the processor has it, and far slower elsewhere
    jerk_weight: float = Field(4e-5, ge=0)
    safety_weight: float = Field(1.6e-2, ge=0)
    goal_weight: float = Field(2.5e-4, ge=0)
    score_weight: float = Field(1.0, ge=0)
    danger_m: float = Field(0.6, gt=0)  # the distance at which a second of flight costs `safety_weight`
    decay_m: float = Field(0.25, gt=0)


RECIPES: dict[str, Recipe] = {
    "neural-primitive": FieldRecipe(
        learning_rate=3e-3, epochs=20, anneal_share=1.0, final_rate_share=0.01, validation_share=0.1, batch=64
    ),
    "npe2enet": Npe2eRecipe(),
    "yopo": YopoRecipe(
        learning_rate=2e-3, epochs=22, anneal_share=1.0, final_rate_share=0.02, validation_share=0.02, batch=32
    ),
}


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise unknown_name("recipe", name, RECIPES)
    return RECIPES[name]
