"""Finds a recipe, built in or a user's, and gives its default settings."""

import sys
from pathlib import Path
from pkgutil import resolve_name

from nprim_models.core.plugins import forget_plugin, is_plugin_name, load_plugin
from nprim_models.errors import InputError, unknown_name
from nprim_models.policies.registry import POLICY_KINDS
from nprim_models.training.custom import settings_of
from nprim_models.training.recipe import Recipe
from nprim_models.training.source_hash import module_sha256
from nprim_models.training.task import TrainingSettings

BUILT_IN_RECIPES = {name: kind.recipe for name, kind in POLICY_KINDS.items() if kind.recipe}


def default_settings(recipe: str | type[Recipe], folder: Path = Path()) -> TrainingSettings:
    """The settings of a built-in recipe by its name, or of a user's class or `module:Name`.

    A user's module is looked for among the installed ones, and then in `folder`.
    """
    if not isinstance(recipe, str):
        found = recipe
    elif recipe in BUILT_IN_RECIPES:
        found = resolve_name(BUILT_IN_RECIPES[recipe])
    elif is_plugin_name(recipe):
        if _is_out_of_date(recipe):  # a name stands for what its file holds now
            forget_plugin(recipe, folder)
        found = load_plugin(recipe, folder, "recipe")
    else:
        raise unknown_name("recipe", recipe, [*BUILT_IN_RECIPES, "module:Name"])
    if isinstance(found, TrainingSettings):
        return found
    if not (isinstance(found, type) and issubclass(found, Recipe)):
        raise InputError(f"the recipe {recipe_name(recipe)} must be a subclass of nprim.Recipe, and is not")
    return settings_of(found)


def _is_out_of_date(name: str) -> bool:
    """Whether this program has imported the module of `module:Name`, and the recipe was added or edited since."""
    module, _, attribute = name.partition(":")
    recipe = getattr(sys.modules.get(module), attribute, None)
    if not (isinstance(recipe, type) and issubclass(recipe, Recipe)):
        return module in sys.modules and not isinstance(recipe, TrainingSettings)
    try:
        return recipe._module_sha256 != module_sha256(recipe.__module__)
    except SyntaxError:  # importing it again reports the place
        return True


def recipe_name(recipe: object) -> str:
    """What messages call a recipe."""
    return recipe if isinstance(recipe, str) else getattr(recipe, "__name__", f"{type(recipe).__name__}()")
