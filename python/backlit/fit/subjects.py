"""Which kind of subject a dataset has."""

from collections.abc import Mapping

from torch import Tensor

from backlit.fit.boxed import BoxedSubject
from backlit.fit.dataset import Dataset
from backlit.fit.subject import OutlinedSubject, Subject
from backlit.fit.trainer import Settings
from backlit.io.stages import Stages


def find_subject(
    dataset: Dataset, settings: Settings, splat_steps: int, stages: Stages | None
) -> Subject:
    """Without masks, splats find it, in so many steps of one view each."""
    if dataset.masked:
        return OutlinedSubject(dataset.train)
    return BoxedSubject.found(dataset, settings, splat_steps, stages)


def restore_subject(dataset: Dataset, state: Mapping[str, Tensor]) -> Subject:
    if dataset.masked:
        return OutlinedSubject(dataset.train)
    return BoxedSubject.restored(dataset.train, state)
