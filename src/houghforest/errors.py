"""What the library raises and warns about its input."""


class InputError(ValueError):
    """Something that the user can put right. The message names the file and the cause."""


class InputWarning(UserWarning):
    """Input that was usable, with a doubt that the user should hear of."""
