"""The registry of policy kinds: for each, how it is trained and how it is flown.

To add a network, write one module with its recipe and add one entry here. Entries name their parts as `module:Name`,
and a part is imported only when it is needed, because the aircraft has none of the training dependencies.
"""

from dataclasses import dataclass

CUSTOM = "custom"  # the kind of every policy that `export_policy` writes


@dataclass(frozen=True)
class PolicyKind:
    """One kind of policy. A policy file names its kind in `recipe`.

    Attributes:
        recipe: What `nprim train --recipe` trains: a `Recipe` class, whose policies are flown as custom ones; or, for
            a network with a planner of its own, a `TrainingSettings` instance whose task exports under this name.
        planner: Builds the planner from a briefing, the policy, a sensor, a random generator and the input noise.
            The default flies any network that declares its input and output.
        fast_path: A `FastPath` class that computes the same as the network's TorchScript, in less time.
        is_baseline: Whether it reimplements another group's planner, and so flies as its authors fly it.
        range_grows_with_speed: Whether its primitives, and with them its sensor's range, grow with the speed limit.
    """

    recipe: str | None = None
    planner: str = "nprim_models.policies.custom:CustomPlanner"
    fast_path: str | None = None
    is_baseline: bool = False
    range_grows_with_speed: bool = False

    @property
    def flight_modules(self) -> list[str]:
        """The modules that fly it, which no import statement leads to."""
        return [part.partition(":")[0] for part in (self.planner, self.fast_path) if part]


POLICY_KINDS = {
    "neural-primitive": PolicyKind(
        recipe="nprim_models.training.ranker:DEFAULTS",
        planner="nprim_models.policies.planners:MapPlanner",
        fast_path="nprim_models.policies.ranker.inference:RankerInference",
        range_grows_with_speed=True,
    ),
    "npe2enet": PolicyKind(
        recipe="nprim_models.training.npe2enet:DEFAULTS",
        planner="nprim_models.policies.planners:Npe2ePlanner",
        fast_path="nprim_models.policies.npe2enet.inference:Npe2eNetInference",
    ),
    "yopo": PolicyKind(
        recipe="nprim_models.training.yopo:DEFAULTS",
        planner="nprim_models.policies.yopo:yopo_planner",
        is_baseline=True,
    ),
    CUSTOM: PolicyKind(),
}
