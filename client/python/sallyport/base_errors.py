"""The exceptions that receipts and results raise themselves. Users import them from `errors`.

They are kept apart because `errors` depends on receipts and results, which some of its exceptions carry. Each sets
`__module__`, so that tracebacks and pickles give its public name.
"""


class Error(Exception):
    """The base of all the others."""

    __module__ = "sallyport.errors"


class SetupError(Error):
    """A key or a private daemon cannot be had, or a mount would expose one."""

    __module__ = "sallyport.errors"


class VerificationError(Error):
    """A receipt is not the daemon's, or does not describe this result."""

    __module__ = "sallyport.errors"
