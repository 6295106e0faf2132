"""How a load ended, with the absent driver set aside."""

from gpuprobe.loader.records import Failure, Load, Missing, Undefined


def lacks_only_driver(failure: Failure) -> bool:
    return isinstance(failure, Missing) and failure.driver


def is_clean(load: Load) -> bool:
    """The absent driver is the host's matter, and is judged apart."""
    return all(map(lacks_only_driver, load.failures))


def is_refused(load: Load) -> bool:
    """A lazily bound call that is missing does not stop a load."""
    return any(
        not lacks_only_driver(each) and not (isinstance(each, Undefined) and not each.immediate)
        for each in load.failures
    )
