"""The errors that `aot` raises on purpose. Each message names the cause, and the fix where there is one."""


class AotError(Exception):
    """Base of every error below."""


class InputError(AotError):
    """A video, mask, frame, option or snapshot cannot be used as given."""


class ChoiceError(InputError):
    """An input could mean two things, and an option settles it. Each door names that in its own words."""

    def __init__(self, cause: str, option: str, choices: tuple[str, ...] = ()) -> None:
        super().__init__(cause, option, choices)
        self.cause, self.option, self.choices = cause, option, choices

    def __str__(self) -> str:
        return self.worded(self.option)

    def worded(self, option: str) -> str:
        """The message, for a door at which the option has this name."""
        return f"{self.cause} Set {option}{' to ' * bool(self.choices)}{' or '.join(self.choices)}."


class LimitError(InputError):
    """An input is past a stated limit."""


class ModelError(AotError):
    """A model is unknown or not installed, or its weights do not fit it."""


class CapacityError(AotError):
    """The work does not fit in memory now. Nothing changed, and it may fit later."""
