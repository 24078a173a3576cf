"""The errors that `aot` raises on purpose. Each message names the cause, and the fix where there is one."""


class AotError(Exception):
    """Base of every error below."""


class InputError(AotError):
    """A video, mask, frame, option or snapshot cannot be used as given."""


class LimitError(InputError):
    """An input is past a stated limit."""


class ModelError(AotError):
    """A model is unknown or not installed, or its weights do not fit it."""


class CapacityError(AotError):
    """The work does not fit in memory now. Nothing changed, and it may fit later."""
